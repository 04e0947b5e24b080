import { z } from "zod";
import { fields, integer, text, texts } from "../fields.ts";

const secretKeySchema = z.object({ name: text, key: text });

export const connectionSchema = fields({
  engine: z
    .enum(["mysql", "postgres"])
    .describe("StatefulSet: what it runs, where its image and variables do not tell. MariaDB counts as mysql."),
  user: text.describe(
    "PostgreSQL: the superuser that initdb made, by default postgres. MySQL: Refloat's account, by default root.",
  ),
  passwordSecret: secretKeySchema.describe(
    "Where that user's password is. By default where the container takes it from.",
  ),
  authoritySecret: secretKeySchema.describe(
    "The authority that must vouch for the servers' certificates. By default the Secret behind --ssl-ca, or a PostgresCluster's own.",
  ),
  accounts: z
    .array(z.object({ user: text, passwordSecret: secretKeySchema }))
    .describe(
      "More accounts that a restore gives their Secret's password. By default those that the container's variables name.",
    ),
  replication: z
    .object({ user: text, passwordSecret: secretKeySchema.optional() })
    .describe("PostgreSQL: who may open a replication connection for an upgrade. By default the superuser."),
  programs: text.describe("The folder of PostgreSQL's programs in the upgrade's image, with {version} in it."),
  container: text.describe(
    "StatefulSet: the container that runs the server. By default the first that looks like a database server.",
  ),
  port: integer.min(1).max(65535).describe("StatefulSet: the server's port. By default 3306 or 5432."),
  dataFolder: text.describe("StatefulSet: the data folder. By default where the official or Bitnami's image has it."),
  replicaStatefulSets: texts.describe("StatefulSet: other StatefulSets whose pods are all replicas of this one."),
}).describe("How to reach a database that Refloat does not run.");

export type Connection = z.infer<typeof connectionSchema>;
