import type { Database } from "../../../shared/database/database.ts";
import { kubeTime } from "../../../shared/format.ts";
import { isConflict, KubeError } from "../../../shared/kube/kube-client.ts";
import type { Reconcile, RunResult } from "../../../shared/queue/work-key.ts";
import { TICK, TICKS } from "../../../shared/resources/annotations.ts";
import type { Backup } from "../../../shared/resources/operations/backup.ts";
import { databaseNamedBy, isOf } from "../../../shared/resources/operations/operation-kinds.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import { Run, type Services, type Wiring } from "../../runtime/run.ts";
import { readSubject, type Subject } from "../subject.ts";
import { writeDatabase } from "../write-database.ts";
import { type Assessment, assess, listMade, type Made, NOTHING_MADE, withRun } from "./assess.ts";
import { type Entry, entriesOf, isValid, type ValidEntry } from "./entries.ts";
import { ledgerText, type Mark } from "./ledger.ts";
import { isMadeBy, type ScheduledObject, scheduledObject } from "./scheduled-object.ts";

const FAULT_RECHECK_MS = 30_000;

/** Creates the backups and drills of one database that are due. Its job scheduler only wakes it; the objects say what is due. */
export function schedule(services: Services, { settings, queues }: Wiring): Reconcile {
  return async (key) => {
    const subject = await readSubject(services, settings, key);
    const entries = entriesOf(subject).filter(isValid);
    // `setTicks` may discard an overdue tick. It runs before the clock is read, so that tick is still found due below.
    await queues.setTicks(
      { queue: "schedule", key },
      entries.map(({ text }) => text),
    );
    try {
      return await runDueTicks(services, subject, entries, Date.now());
    } catch (error) {
      if (isConflict(error)) return { recheckMs: 0 };
      throw error;
    }
  };
}

async function runDueTicks(
  services: Services,
  subject: Subject,
  entries: ValidEntry[],
  now: number,
): Promise<RunResult> {
  const { ref, backedUp: database, policy } = subject;
  const mayBeDue = entries.some((entry) => assess(entry, database, NOTHING_MADE, now).due !== undefined);
  const made = mayBeDue ? await listMade(services.kube, ref) : NOTHING_MADE;
  const marks: [Entry, Mark][] = [];
  for (const entry of entries) {
    const assessment = assess(entry, database, made, now);
    marks.push([entry, database ? await runTick(services, assessment, database, made) : assessment.mark]);
  }

  const annotation = { name: TICKS, value: database && ledgerText(database, marks) };
  await writeDatabase(services, subject, { annotation });
  const ledger = policy && ledgerText(policy, marks);
  if (policy && ledger !== policy.metadata.annotations?.[TICKS]) {
    await new Run(services, backupPolicyKind, policy).patchMetadata({ annotations: { [TICKS]: ledger ?? null } });
  }
  return marks.some(([, { fault }]) => fault) ? { recheckMs: FAULT_RECHECK_MS } : {};
}

/** Returns the schedule's mark afterwards. */
async function runTick(services: Services, assessment: Assessment, database: Database, made: Made): Promise<Mark> {
  const { entry, mark, due, hold, missedSince } = assessment;
  if (due === undefined) return mark;
  const hasNothingToTry =
    entry.action !== "Backup" && !made.backups.some(({ status }) => status?.state === "Succeeded");
  if (hasNothingToTry) return { ...mark, until: kubeTime(new Date(due)), fault: undefined };
  if (hold) return { ...mark, fault: undefined };
  const fault = await createOnce(services, entry, scheduledObject(entry, database, due, missedSince));
  return fault ? { ...mark, fault } : withRun(mark, due);
}

/** Returns why the object cannot be created. One that an earlier run created counts as success. */
async function createOnce({ kube, log }: Services, entry: Entry, wanted: ScheduledObject): Promise<string | undefined> {
  const { kind, names, metadata, spec } = wanted;
  for (const name of names) {
    const id = { namespace: metadata.namespace, name };
    try {
      await kube.create(kind, { metadata: { ...metadata, name }, spec });
      log.info({ kind: kind.kind, ...id }, `Created for ${entry.field} of ${entry.owner.metadata.name}`);
      return undefined;
    } catch (error) {
      // A quota or an admission rule may turn one schedule's objects away, and the others must still run.
      if (!(error instanceof KubeError) || error.status === 429 || error.status >= 500) throw error;
      if (!isConflict(error)) return `Its ${kind.kind} cannot be created: ${error.message}`;
      const other = (await kube.get(kind, id)) as Backup | undefined;
      if (!other) throw error;
      const isSameTick = other.metadata.annotations?.[TICK] === metadata.annotations?.[TICK];
      if (isSameTick && isOf(other, databaseNamedBy({ ...other, spec })) && isMadeBy(entry, other)) return undefined;
    }
  }
  return `Another ${kind.kind} has the name ${names.at(-1)}.`;
}
