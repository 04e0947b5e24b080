import { z } from "zod";
import { fields, flag, open, text } from "../fields.ts";

export const archiveSchema = fields({
  enabled: flag.describe("True when left out. With false, storageName still says where the earlier binlogs are."),
  storageName: text.describe("One of spec.storages. It may be left out where there is only one."),
  intervalSeconds: z.number().describe("How often the newest binlogs are uploaded. 10 by default."),
  resources: open.describe("For the archiver's pod."),
}).describe("MySQL in a StatefulSet: archives its binlogs, for restores to a point in time.");
