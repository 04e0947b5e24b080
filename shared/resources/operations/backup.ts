import { z } from "zod";
import type { Kind } from "../../kube/kube-client.ts";
import { conditionSchema, fields, flag, integer, OWN_VERSION, open, type Resource, text, time } from "../fields.ts";
import { azureSchema, containerOptionsSchema, s3Schema } from "../policy/storage-spec.ts";
import { targetRefSchema } from "../target-ref.ts";

export const pxcBackupSpec = fields({
  pxcCluster: text.describe("The cluster to back up, in the same namespace."),
  storageName: text.describe("One of the database's storages."),
  containerOptions: containerOptionsSchema,
  activeDeadlineSeconds: integer,
  startingDeadlineSeconds: integer,
  runningDeadlineSeconds: integer,
  suspendedDeadlineSeconds: integer,
});

export const BACKUP_TYPES = ["Full", "Incremental"] as const;
export type BackupType = (typeof BACKUP_TYPES)[number];

export const backupSpec = pxcBackupSpec.extend({
  type: z
    .enum(BACKUP_TYPES)
    .optional()
    .describe("Incremental stores only the pages that the last backup lacks. Full when left out."),
  targetRef: targetRefSchema.optional().describe("The database to back up, in place of pxcCluster."),
});

/** Also the shape of a restore's `backupSource`. */
export const backupStatus = fields({
  state: text.describe("Starting, Running, Suspended, Succeeded or Failed."),
  error: text.describe("Why the backup failed or cannot go on."),
  progress: text.describe("What the backup is doing now."),
  completed: time,
  lastscheduled: time,
  destination: text,
  type: text.describe("Full or Incremental, as it turned out."),
  base: text.describe("The backup that an incremental one built on. That may be deleted: the shared parts stay."),
  storedBytes: z.number().describe("What the backup has added to the storage."),
  storageName: text,
  storage_type: text,
  s3: s3Schema,
  azure: azureSchema,
  pvc: open,
  verifyTLS: flag,
  image: text,
  sslSecretName: text,
  sslInternalSecretName: text,
  vaultSecretName: text,
  latestRestorableTime: time.describe("The latest time that this backup can be restored to."),
  conditions: z.array(conditionSchema),
});

/** The condition that a whole backup has, as False, if it found a member damaged. */
export const SOURCE_SOUND = "SourceSound";

export type BackupSpec = z.infer<typeof backupSpec>;
export type BackupStatus = z.infer<typeof backupStatus>;
export type Backup = Resource<BackupSpec, BackupStatus>;

export const pxcBackupKind: Kind<Backup> = {
  apiVersion: "pxc.percona.com/v1",
  kind: "PerconaXtraDBClusterBackup",
  plural: "perconaxtradbclusterbackups",
};

/** Refloat's twin of Percona's backup kind, which Percona's operator does not see. */
export const backupKind: Kind<Backup> = { apiVersion: OWN_VERSION, kind: "Backup", plural: "backups" };

export const BACKUP_KINDS = [pxcBackupKind, backupKind] as const;
