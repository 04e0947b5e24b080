import { z } from "zod";
import { fields, integer, text, texts } from "../fields.ts";

const secretKeySchema = z.object({ name: text, key: text });

export const connectionSchema = fields({
  user: text.describe("The superuser that initdb made. By default postgres."),
  passwordSecret: secretKeySchema.describe("Where that user's password is."),
  replication: z
    .object({ user: text, passwordSecret: secretKeySchema.optional() })
    .describe("Who may open a replication connection. By default the superuser."),
  programs: text.describe("The folder of PostgreSQL's programs in the upgrade's image, with {version} in it."),
  container: text.describe("StatefulSet: the container that runs PostgreSQL. By default the first."),
  port: integer.min(1).max(65535).describe("StatefulSet: PostgreSQL's port. By default 5432."),
  dataFolder: text.describe("StatefulSet: the data folder. By default the container's PGDATA."),
  replicaStatefulSets: texts.describe("StatefulSet: other StatefulSets whose pods are all replicas of this one."),
}).describe("How to reach a PostgreSQL that Refloat does not run.");

export type Connection = z.infer<typeof connectionSchema>;
