import { z } from "zod";
import { fields, flag, open, text } from "../fields.ts";

export const archiveSchema = fields({
  enabled: flag.describe("True when left out. With false, storageName still says where the earlier log is."),
  storageName: text.describe("One of spec.storages. It may be left out where there is only one."),
  intervalSeconds: z.number().describe("How often the newest of the log is uploaded. 10 by default."),
  maxWalSize: text
    .regex(/^[1-9]\d*(\.\d+)?[MGT]i?$/)
    .describe(
      "PostgreSQL: the most WAL that a server keeps for a stalled archive, such as 4Gi. By default a quarter of its volume, and 8Gi at most.",
    ),
  resources: open.describe("For the archiver's pod."),
}).describe("Archives the binlogs or the WAL of a StatefulSet or a PostgresCluster, for restores to a point in time.");
