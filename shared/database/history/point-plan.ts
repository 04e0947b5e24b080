import { z } from "zod";
import { formatGtid, GtidSet } from "../../recovery/gtid-set.ts";
import { type History, timelineAfter } from "../../recovery/history.ts";
import type { RecoveryPlan } from "../../recovery/plan.ts";
import { segmentsUpTo } from "../../recovery/survey-route.ts";
import { describeTarget, type RecoveryTarget } from "../../recovery/target.ts";
import type { Fork } from "../../repository/timeline.ts";
import type { Backup } from "../../resources/operations/backup.ts";
import { proofsOf } from "../operations/backups.ts";
import { safetyOf } from "../operations/safety-backups.ts";

/** A point in the archive, a backup as it is, or the data that the last restore replaced. */
export type RestoreTarget = RecoveryTarget | { type: "backup" } | { type: "undo" };

/** The point in the archive, for a target that replays binlogs. */
export function replayTarget(target: RestoreTarget): RecoveryTarget | undefined {
  return target.type === "backup" || target.type === "undo" ? undefined : target;
}

const count = z.number().int().nonnegative();

export const pointPlanSchema = z.object({
  target: z.string().describe('Reads as the end of "Restore to …".'),
  backup: z.object({
    kind: z.string(),
    name: z.string(),
    at: z.iso.datetime(),
    storageName: z.string().optional(),
    storedBytes: count.optional().describe("Unknown for a backup on a claim."),
    rawBytes: count.optional(),
    safety: z.boolean().optional().describe("It holds the data that a restore replaced."),
  }),
  pitr: z
    .object({ type: z.string(), date: z.string().optional(), gtid: z.string().optional(), name: z.string().optional() })
    .optional()
    .describe("The restore's spec.pitr. Missing for a backup as it is."),
  timeline: z.string().optional().describe("The value for the restore's annotation refloat.dev/timeline."),
  otherTimelines: z.array(z.string()).describe("Timelines on which the target means another transaction."),
  replay: z
    .object({
      segments: count,
      bytes: count,
      transactions: count.optional().describe("At most this many. Not counted in WAL."),
      archivedUntil: z.iso.datetime().optional(),
    })
    .optional(),
  estimate: z
    .object({ seconds: count, basis: z.enum(["drill", "sizes"]) })
    .optional()
    .describe("For the whole restore. The database serves until its last step."),
  plannedOn: z
    .string()
    .optional()
    .describe("The timeline that the database is on. Give it with the restore, which is refused if that has changed."),
  leftBehind: z
    .object({
      transactions: count.optional().describe("Those that are archived. Unknown while the archive is off."),
      from: z.iso.datetime().optional(),
      until: z.iso.datetime().optional(),
      message: z.string(),
      undo: z.string().describe("How to get them back."),
    })
    .optional()
    .describe("What a restore of the whole database takes out of it."),
  tables: z
    .array(z.string())
    .optional()
    .describe("The tables and views at that point, where they are known. Only for those who may see changes."),
  warnings: z.array(z.string()),
});

export type PointPlan = z.infer<typeof pointPlanSchema>;

/** A backup, and the replay from it if there is one. */
export interface Choice {
  backup: Backup;
  at: string;
  recovery?: RecoveryPlan;
}

export function describeChoice(
  history: History,
  { backup, at, recovery }: Choice,
  target: RestoreTarget,
  { sizes, warnings }: { sizes: Pick<PointPlan["backup"], "storedBytes" | "rawBytes">; warnings: string[] },
): PointPlan {
  const { name } = backup.metadata;
  const failed = Object.entries(proofsOf(backup)).filter(([, proof]) => proof?.passed === false);
  const point = replayTarget(target);
  const safety = safetyOf(backup);
  const asItIs = safety ? `the data that ${safety.restore.replace("/", " ")} replaced` : `backup ${name}`;
  const others = recovery?.otherTimelines ?? [];
  return {
    target: point ? describeTarget(point) : asItIs,
    backup: { kind: backup.kind, name, at, storageName: backup.status?.storageName, ...sizes, safety: safety && true },
    pitr: point && pitrOf(recovery?.target ?? point),
    timeline: recovery?.timeline,
    otherTimelines: others,
    replay: recovery && point && replayOf(recovery, recovery.target),
    warnings: [
      ...warnings,
      ...failed.map(([check, proof]) => `Backup ${name} failed its last ${check}: ${proof?.message}`),
      ...(recovery ? timelineWarnings(history, recovery) : []),
    ],
  };
}

function timelineWarnings(
  { live, leftBehind, timelines }: History,
  { timeline, otherTimelines }: RecoveryPlan,
): string[] {
  const byFailover = timelines.some(({ fork }) => fork?.promoted && fork.parent === timeline);
  const next = timelineAfter({ timelines }, timeline)?.fork;
  const left = `${byFailover ? "a fail-over" : operationOf(next)} left`;
  const how = leftBehind.some(({ id }) => id === timeline) ? "the database is not on" : left;
  return [
    ...(live && timeline !== live.id ? [`This point is on timeline ${timeline}, which ${how}.`] : []),
    ...(otherTimelines.length > 0
      ? [`The plan follows timeline ${timeline}. The target means another transaction on ${otherTimelines.join(", ")}.`]
      : []),
  ];
}

function operationOf(fork: Fork | undefined): string {
  if (fork?.upgraded) return `the upgrade to PostgreSQL ${fork.upgraded}`;
  return fork?.downgraded ? "the undo of an upgrade" : "an earlier restore";
}

export function replayOf(
  { route, replayLimit, backup }: RecoveryPlan,
  target: RecoveryTarget,
): NonNullable<PointPlan["replay"]> {
  const segments = segmentsUpTo(route, target);
  const later =
    target.type === "transaction"
      ? GtidSet.of([[target.gtid.source, [target.gtid.number, Number.MAX_SAFE_INTEGER]]])
      : GtidSet.EMPTY;
  const end = Math.min(segments.at(-1)?.to ?? 0, replayLimit.position.minus(later).size);
  return {
    segments: segments.length,
    bytes: segments.reduce((sum, { size }) => sum + size, 0),
    transactions: replayLimit.position.isWal ? undefined : Math.max(0, end - GtidSet.parse(backup.point.position).size),
    archivedUntil: replayLimit.until === undefined ? undefined : new Date(replayLimit.until).toISOString(),
  };
}

export function pitrOf(target: RecoveryTarget): NonNullable<PointPlan["pitr"]> {
  const { type } = target;
  if (type === "transaction") return { type, gtid: formatGtid(target.gtid) };
  if (type === "skip") return { type, gtid: target.gtids };
  if (type === "latest") return { type };
  if (type === "mark")
    return target.name === undefined
      ? { type: "transaction", gtid: `${target.xid}` }
      : { type: "point", name: target.name };
  const date = new Date(target.at).toISOString().replace("T", " ");
  return { type, date: date.replace(/(\.000)?Z$/, "") };
}
