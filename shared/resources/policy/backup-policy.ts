import { z } from "zod";
import type { Kind } from "../../kube/kube-client.ts";
import { conditionSchema, fields, integer, OWN_VERSION, type Resource, text } from "../fields.ts";
import { targetRefSchema } from "../target-ref.ts";
import { archiveSchema } from "./archive.ts";
import { bandwidthSchema } from "./bandwidth.ts";
import { connectionSchema } from "./connection.ts";
import { drillsSchema } from "./drills.ts";
import { encryptionSchema } from "./encryption.ts";
import { lockSchema } from "./lock.ts";
import { mirrorSchema } from "./mirrors.ts";
import { webhookSchema, webhookStateSchema } from "./notifications.ts";
import { protectionSchema } from "./protection.ts";
import { retentionSchema } from "./retention.ts";
import { policyScheduleSchema } from "./schedules.ts";
import { storageSchema } from "./storage-spec.ts";

export const backupPolicySpec = fields({
  storage: storageSchema.describe(
    "Where snapshots go before an upgrade. By default the storage of its archive, or its first.",
  ),

  storages: z
    .record(text, storageSchema)
    .describe("For a StatefulSet or a PostgresCluster: where its backups and its log may go, by name."),
  archive: archiveSchema,
  connection: connectionSchema,

  schedules: z.array(policyScheduleSchema),

  retention: retentionSchema,

  mirrors: z.array(mirrorSchema).describe("Other storages that get a copy of its backups and its archive."),

  lock: lockSchema,

  encryption: encryptionSchema,

  drills: drillsSchema,

  bandwidth: bandwidthSchema,

  notifications: z.array(webhookSchema).describe("The webhooks that alerts go to."),
}).extend({
  targetRef: targetRefSchema.describe("The database, in the same namespace."),
});

export const backupPolicyStatus = fields({
  observedGeneration: integer,
  database: text.describe("KIND/NAME of the database that this status tells of."),
  conditions: z.array(conditionSchema),
  protection: protectionSchema,
  notifications: z.array(webhookStateSchema),
});

export type BackupPolicySpec = z.infer<typeof backupPolicySpec>;
export type BackupPolicyStatus = z.infer<typeof backupPolicyStatus>;
export type BackupPolicy = Resource<BackupPolicySpec, BackupPolicyStatus>;

export const backupPolicyKind: Kind<BackupPolicy> = {
  apiVersion: OWN_VERSION,
  kind: "BackupPolicy",
  plural: "backuppolicies",
};
