import { z } from "zod";
import type { KubeObject } from "../kube/kube-client.ts";
import { flag, integer, text, time } from "../resources/fields.ts";
import { rehearsalSchema } from "../resources/operations/rehearsal.ts";
import { onlineStatusSchema } from "../resources/operations/upgrade.ts";
import { protectionSchema } from "../resources/policy/protection.ts";

/* What the API answers, and the command line prints with `-o json`. Views hold times, never ages. */

export const API_ROOT = "/api/v1";

export const OPERATION_TYPES = ["backup", "restore", "upgrade", "drill", "undo", "preview"] as const;
export type OperationType = (typeof OPERATION_TYPES)[number];

/** The worst health comes first. */
export const HEALTHS = ["critical", "warning", "unknown", "ok"] as const;
export type Health = (typeof HEALTHS)[number];

/** Which object a view is of. */
export const objectFields = { kind: text, namespace: text, name: text };

const identity = {
  ...objectFields,
  href: text.describe("Its path in the API."),
};

export const operationViewSchema = z.object({
  ...identity,
  type: z.enum(OPERATION_TYPES),
  database: text.describe("The database's name, in the same namespace."),
  databaseKind: text.optional().describe("The database's kind. An upgrade names none."),
  engine: z.enum(["mysql", "postgres"]).describe("Tells apart two databases of one name."),
  dryRun: flag.describe("It only rehearses an upgrade, or plans an undo."),
  phase: z.enum(["Pending", "Running", "Succeeded", "Failed"]),
  state: text.describe("The kind's own word, such as Restoring."),
  summary: text.describe("What was asked for."),
  message: text.describe("What it is doing, or how it ended."),
  created: time,
  completed: time.optional(),
  requestedBy: text.optional().describe("Who asked for it through the API."),
  cancellable: flag.describe("Cancelling now is safe."),
  cancelling: flag.describe("It was deleted, and goes once it has tidied up."),
  cancelled: flag.describe("It ended for that reason. Its phase is then Failed."),
});

export const stepViewSchema = z.object({
  name: text,
  title: text,
  state: z.enum(["done", "failed", "running", "pending"]),
  seconds: z.number().optional().describe("How long a step that has ended took."),
  since: time.optional().describe("When the running step began."),
});

export const operationDetailSchema = operationViewSchema.extend({
  steps: z.array(stepViewSchema),
  rehearsal: rehearsalSchema.optional().describe("What an upgrade's checks found."),
  online: onlineStatusSchema.optional().describe("How an online upgrade's copy stands."),
});

export const eventViewSchema = z.object({ at: time, type: text, reason: text, message: text });

export const taskLogSchema = z.object({ task: text, lines: z.array(text) });

export const databaseViewSchema = z.object({
  ...identity,
  engine: z.enum(["mysql", "postgres"]),
  version: text.optional(),
  state: text.describe("initializing, ready, stopping, paused, error or unknown."),
  health: z.enum(HEALTHS),
  problem: text.optional().describe("Why the health is not ok, with the mend."),
  backedUp: flag.describe("Refloat backs it up. Otherwise it only upgrades it."),
  archiving: flag.describe("Its binlogs or its WAL are to be archived."),
  storages: z.array(text).describe("The names that a backup's storage may take."),
  policy: text.optional().describe("Its BackupPolicy."),
  protection: protectionSchema.optional().describe("Missing until a worker has looked at the database."),
  checkedAt: time.optional().describe("When a worker last looked at its storages."),
  stale: text
    .optional()
    .describe("Why its protection is not being kept up. Unless that is False, it then shows as Unknown."),
  nextRun: z.object({ name: text, action: text, at: time }).optional(),
  operation: text.optional().describe("KIND/NAME of the operation that has stopped it."),
});

const total = integer.describe("How many match, on all pages.");

export const databaseListSchema = z.object({
  items: z.array(databaseViewSchema),
  total,
  counts: z.record(z.enum(HEALTHS), integer).describe("How many match with each health, whatever `health` asks for."),
});
export const operationListSchema = z.object({ items: z.array(operationViewSchema), total });
export const eventListSchema = z.object({ items: z.array(eventViewSchema) });
export const taskLogListSchema = z.object({ items: z.array(taskLogSchema) });

export const sessionViewSchema = z.object({
  user: text,
  administrator: flag,
  enabledKinds: z.array(text).optional().describe("The kinds that are off by default and on here, if any are."),
});

export const rightsViewSchema = z
  .object({ backup: flag, restore: flag, undo: flag, upgrade: flag, drill: flag, changes: flag })
  .describe("What the caller may do with one database.");

export const operationRightsSchema = z.object({ cancel: flag, approve: flag.optional() });

export const errorViewSchema = z.object({ error: z.object({ reason: text, message: text }) });

/** The last lines of each task that an operation still has, the oldest task first. */
export type ReadTaskLogs = (operation: KubeObject, lines: number) => Promise<TaskLog[]>;

export type OperationView = z.infer<typeof operationViewSchema>;
export type OperationDetail = z.infer<typeof operationDetailSchema>;
export type OperationList = z.infer<typeof operationListSchema>;
export type StepView = z.infer<typeof stepViewSchema>;
export type EventView = z.infer<typeof eventViewSchema>;
export type TaskLog = z.infer<typeof taskLogSchema>;
export type DatabaseView = z.infer<typeof databaseViewSchema>;
export type DatabaseList = z.infer<typeof databaseListSchema>;
export type SessionView = z.infer<typeof sessionViewSchema>;
export type RightsView = z.infer<typeof rightsViewSchema>;
export type OperationRights = z.infer<typeof operationRightsSchema>;
export type ErrorView = z.infer<typeof errorViewSchema>;
