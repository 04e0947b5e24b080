import { z } from "zod";
import type { Kind } from "../../kube/kube-client.ts";
import { fields, flag, integer, OWN_VERSION, open, type Resource, text, time } from "../fields.ts";
import { unsafeFlagsSchema } from "../percona/pxc-cluster.ts";
import { containerOptionsSchema } from "../policy/storage-spec.ts";
import { targetRefSchema } from "../target-ref.ts";
import { backupStatus } from "./backup.ts";

const pitrSchema = fields({
  type: text.describe("latest, date, transaction or skip."),
  date: text.describe("YYYY-MM-DD HH:MM:SS in UTC. The restore stops before this second."),
  gtid: text.describe("The transaction to stop before, or the set to skip."),
  backupSource: backupStatus.describe("Where the archive is stored. The cluster's own place when left out."),
});

export const pxcRestoreSpec = fields({
  pxcCluster: text.describe("The cluster to restore into, in the same namespace."),
  backupName: text.describe("A backup in the same namespace. Give this or backupSource."),
  backupSource: backupStatus.describe("Where the backup is stored, in the shape of a backup's status."),
  pitr: pitrSchema,
  containerOptions: containerOptionsSchema,
  resources: open,
});

export const restoreTableSchema = z.object({
  name: text.describe(
    "DATABASE.TABLE or DATABASE.* in the backup. Put back-ticks around a part that holds a dot. PostgreSQL: [[DATABASE.]SCHEMA.]TABLE, SCHEMA.* or DATABASE.*.*.",
  ),
  as: text
    .optional()
    .describe(
      "Its name in the live database, which must be free. NAME_restored by default, but a MySQL database that is gone keeps its own.",
    ),
});

/** Only our kind has `tables`: a CRD that pruned it would turn the request into one for the whole database. */
export const restoreSpec = pxcRestoreSpec.extend({
  targetRef: targetRefSchema.optional().describe("The database to restore into, in place of pxcCluster."),
  pitr: pitrSchema
    .extend({
      type: text.optional().describe("latest, date or transaction. MySQL also has skip, and PostgreSQL point."),
      gtid: text
        .optional()
        .describe("The transaction to stop before, or the set to skip. PostgreSQL: a transaction's id, or an LSN."),
      name: text.optional().describe("For type point: the restore point's name."),
    })
    .optional(),
  tables: z
    .array(restoreTableSchema)
    // The API server would drop a null, which is what `tables:` with nothing under it gives.
    .nullish()
    .describe("Bring back only these tables or schemas, while the database keeps serving."),
  replace: flag
    .optional()
    .describe("MySQL and MariaDB, with tables: put each in place of the live one, which is kept aside."),
});

export const restoreStatus = fields({
  state: text,
  comments: text.describe("What the restore is doing, or why it failed."),
  completed: time,
  lastscheduled: time,
  clusterSize: integer,
  haproxySize: integer,
  proxysqlSize: integer,
  unsafeFlags: unsafeFlagsSchema,
});

export type RestoreSpec = z.infer<typeof restoreSpec>;
export type RestoreStatus = z.infer<typeof restoreStatus>;
export type Restore = Resource<RestoreSpec, RestoreStatus>;

export const pxcRestoreKind: Kind<Restore> = {
  apiVersion: "pxc.percona.com/v1",
  kind: "PerconaXtraDBClusterRestore",
  plural: "perconaxtradbclusterrestores",
};

/** Refloat's twin of Percona's restore kind, which Percona's operator does not see. */
export const restoreKind: Kind<Restore> = { apiVersion: OWN_VERSION, kind: "Restore", plural: "restores" };

export const RESTORE_KINDS = [pxcRestoreKind, restoreKind] as const;
