import { z } from "zod";
import { originSchema } from "../../../shared/recovery/origin.ts";
import { pointSchema } from "../../../shared/repository/manifest-schema.ts";
import type { BackupStatus } from "../../../shared/resources/operations/backup.ts";
import type { OnlineRequest } from "../../../shared/resources/operations/online.ts";
import type { Finding } from "../../../shared/resources/operations/rehearsal.ts";
import { onlineStatusSchema, pgUpgradeSpec, type Upgrade } from "../../../shared/resources/operations/upgrade.ts";
import type { Connection } from "../../../shared/resources/policy/connection.ts";
import { placeShape, shaped } from "../../runtime/note-shapes.ts";
import type { Retry } from "../../runtime/run-task.ts";
import { CONTINUE, type OperationRun, type Outcome, type Step } from "../../runtime/step.ts";

/** The part of a plan for PostgreSQL in pods. */
const podPlanSchema = z.object({
  /** The instance whose data is upgraded. */
  primary: z.string(),
  replicas: z.array(z.string()),
  connection: shaped<Connection>({}).optional(),
  /** Absent if tasks run in the database's own image. */
  taskImage: z.string().optional(),
  /** The pod options that need the upgrade's permission. */
  options: pgUpgradeSpec.pick({ metadata: true, priorityClassName: true }).optional(),
  /** By version, where Refloat changes the image. Null leaves the choice to the database's operator. */
  images: z.record(z.string(), z.string().nullable()).optional(),
  /** How many instances each group had, where a shutdown loses that. */
  sizes: z.record(z.string(), z.number()).optional(),
});

/** Fixed when the upgrade begins. Later edits of its spec do not change it. */
const planSchema = z.object({
  /** A PostgresCluster, unless `kind` says otherwise. */
  cluster: z.object({ kind: z.string().optional(), name: z.string(), uid: z.string() }),
  from: z.number(),
  to: z.number(),
  method: pgUpgradeSpec.shape.transferMethod.unwrap(),
  jobs: z.number(),
  /** Refloat sets the cluster's version itself. */
  driven: z.boolean(),
  /** The cluster was serving, so Refloat stops it and starts it again. */
  online: z.boolean(),
  /** An online upgrade: a copy is upgraded, follows by logical replication, and is swapped in. */
  logical: shaped<OnlineRequest>({ catchUpSeconds: z.number() }).optional(),
  /** It began by a permission, which it uses up. */
  permitted: z.boolean().optional(),
  /** Only the online checks are run. */
  dryRun: z.boolean().optional(),
  /** The upgrade whose snapshot, of version `to`, takes the place of the data. */
  undoes: z.string().optional(),
  pods: podPlanSchema.optional(),
});

const MILESTONES = ["rehearsal", "copy", "snapshot", "stop", "upgrade"] as const;
type Milestone = (typeof MILESTONES)[number];

export const upgradeNotes = z.object({
  plan: planSchema,
  /** When no pod was seen to run, in ms. It is set while tasks may keep the data where no pod can start on it. */
  stoppedAt: z.number(),
  /** After an upgrade that left its cluster shut down: nothing more is to be done for the replicas. */
  replicasSettled: z.boolean(),
  snapshot: placeShape,
  /** In a dry run: why there could be no snapshot. In an undo: that its snapshot is another database's. */
  storageFinding: shaped<Finding>({ check: z.string() }),
  /** In an undo: the snapshot that is restored, and when it ended. */
  source: placeShape,
  sourceTime: z.string(),
  /** In an undo: the timeline that the restored snapshot has begun. */
  fork: originSchema.pick({ timeline: true, parent: true, forkedAt: true }),
  /** The version that the volume of a deleted cluster was left at. */
  leftAt: z.number(),
  /** The last milestone that the upgrade began. */
  reached: z.enum(MILESTONES),
  /** What was compared before and after, in words. */
  tally: z.string(),
  /** The system identifier of the data that the upgrade made. */
  systemId: z.string(),
  wayBack: z.enum(["files", "snapshot", "refused"]),
  /** After a failure: the old version serves again if it did before, or the new one stays. */
  recovered: z.boolean(),
  /** The snapshot is whole, and so is kept. */
  snapshotWhole: z.boolean(),
  /** For a database that Refloat backs up: how its Backup shows the snapshot's storage, and its place in the history. */
  snapshotShown: shaped<BackupStatus>({}),
  snapshotPoint: pointSchema,
  refreshed: z.boolean(),
  /** In an online upgrade: its one task's last failure, how its copy stands, and when the swap was approved, in ms. */
  followerRetry: shaped<Retry>({ count: z.number() }),
  following: onlineStatusSchema,
  approvedAt: z.number(),
});

export type Plan = z.infer<typeof planSchema>;
export type PodPlan = z.infer<typeof podPlanSchema>;
export type UpgradeNotes = z.infer<typeof upgradeNotes>;
export type UpgradeRun = OperationRun<Upgrade, UpgradeNotes>;
export type UpgradeStep = Step<Upgrade, UpgradeNotes>;

export function hasReached({ notes }: UpgradeRun, milestone: Milestone): boolean {
  return notes.reached !== undefined && MILESTONES.indexOf(notes.reached) >= MILESTONES.indexOf(milestone);
}

/** For steps whose time grows with the database. */
export const LONG_DEADLINE_SECONDS = 48 * 3600;
export const SHORT_DEADLINE_SECONDS = 900;

/** Ends a step by noting what it has reached. */
export async function continueWith(run: UpgradeRun, notes: Partial<UpgradeNotes>): Promise<Outcome> {
  await run.note(notes);
  return CONTINUE;
}
