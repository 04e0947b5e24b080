import { triedImage } from "../../../shared/database/image.ts";
import type { DatabaseRef } from "../../../shared/database/kinds.ts";
import { DAMAGE_REASONS, listBackups, pointOf, proofsOf } from "../../../shared/database/operations/backups.ts";
import { findSharers } from "../../../shared/database/operations/sharers.ts";
import { Refusal } from "../../../shared/errors.ts";
import { kubeTime } from "../../../shared/format.ts";
import { withCondition } from "../../../shared/kube/conditions.ts";
import { BINLOGS_EXPIRED, DRILLED, VERIFIED } from "../../../shared/resources/annotations.ts";
import type { Backup } from "../../../shared/resources/operations/backup.ts";
import { kindOf } from "../../../shared/resources/operations/operation-kinds.ts";
import type { Proof } from "../../../shared/resources/policy/protection.ts";
import type { Storage } from "../../../shared/storage/object-store.ts";
import { Run, type Services } from "../../runtime/run.ts";
import { CONTINUE } from "../../runtime/step.ts";
import { type DrillStep, notedDatabase } from "./notes.ts";

/** Failures that count against the backup. Any other, such as a lack of room or of a key, says nothing about it. */
const FINDINGS = [
  ...DAMAGE_REASONS,
  "BinlogGapDetected",
  "SegmentDamaged",
  "HistoryRewritten",
  "ReplayFailed",
  "CheckFailed",
];
/** Server errors that come from the machine's resources or permissions, and so say nothing about the backup. */
const STARVED =
  /cannot allocate|out of memory|mmap.*failed|no space left|too many open files|io_setup|io_uring|permission denied/i;

const RECORDS = {
  Restore: { annotation: DRILLED, condition: "Drilled", failed: "DrillFailed" },
  Verify: { annotation: VERIFIED, condition: "Verified", failed: "VerifyFailed" },
};

export function isFinding({ reason, message }: { reason: string; message: string }): boolean {
  const fromServer = reason === "CopyWillNotStart" || reason === "ReplayFailed";
  return FINDINGS.includes(reason) && !(fromServer && STARVED.test(message));
}

/**
 * Whether a drill's result replaces the backup's present mark. A failed mark is kept if the drill began before it was
 * set. A mark of damage is also kept if the drill failed before it had checked the copy's tables.
 */
export function overrules(proof: Proof, startedAt: string, mark: Proof | undefined): boolean {
  const isDamage = ({ passed, reason }: Proof): boolean => !passed && DAMAGE_REASONS.includes(reason);
  if (!mark || mark.passed || mark.drill === proof.drill || isDamage(proof)) return true;
  const hasSeenAll = proof.passed || proof.reason === "CheckFailed";
  return Date.parse(startedAt) >= Date.parse(mark.at) && (hasSeenAll || !isDamage(mark));
}

export const markBackup: DrillStep = {
  name: "mark",
  state: "Running",
  deadlineSeconds: 600,
  skip: ({ object, progress: { failure } }) =>
    triedImage(object) !== undefined || (failure !== undefined && !isFinding(failure)),
  async run(run) {
    const { mode, tried } = run.noted("request");
    const { failure, since } = run.progress;
    const { name, uid, creationTimestamp } = run.object.metadata;
    const backups = await listBackups(run.services.kube, notedDatabase(run));
    const backup = backups.find(({ metadata }) => metadata.uid === tried.uid);
    if (!backup || isExcused(backup, failure?.reason)) return CONTINUE;

    const proof: Proof = {
      passed: !failure,
      at: kubeTime(new Date(since)),
      drill: name,
      backup: tried.name,
      reason: failure?.reason ?? "Passed",
      message: failure?.message ?? run.noted("summary"),
      recoverySeconds: run.notes.recoverySeconds,
    };
    const onBackup = new Run(run.services, kindOf(backup), backup);
    const { drill, verify } = proofsOf(backup);
    // A restore reads every part too, so it overrules a verify that failed before the part was put back.
    if (mode === "Restore" && proof.passed && verify?.passed === false && overrules(proof, creationTimestamp, verify))
      await record(onBackup, "Verify", { ...proof, recoverySeconds: undefined });
    if (overrules(proof, creationTimestamp, mode === "Restore" ? drill : verify)) await record(onBackup, mode, proof);
    if (failure) {
      await onBackup.event({ type: "Warning", reason: RECORDS[mode].failed, message: proof.message, once: uid });
      await run.note({ marked: true });
      await markSharers(run.services, notedDatabase(run), run.noted("request").input.backup.storage, proof);
    }
    return CONTINUE;
  },
};

/** Records damage to a part on every other backup that needs it, as a failed verify. */
export async function markSharers(
  services: Services,
  database: DatabaseRef,
  storage: Storage,
  proof: Proof,
): Promise<void> {
  const sharers = await findSharers(services.kube, database, storage, proof.message).catch((error) => {
    // The worker may have no way into the storage.
    if (error instanceof Refusal) return [];
    throw error;
  });
  for (const sharer of sharers.filter(
    (one) => one.metadata.name !== proof.backup && proofsOf(one).verify?.drill !== proof.drill,
  )) {
    const message = `It shares a part with ${proof.backup}. ${proof.message}`;
    await record(new Run(services, kindOf(sharer), sharer), "Verify", {
      ...proof,
      backup: sharer.metadata.name,
      message,
    });
  }
}

/** Whether what the drill missed was deleted on purpose, or is a manifest that another program's backup never had. */
function isExcused(backup: Backup, reason: string | undefined): boolean {
  const { deletionTimestamp, annotations = {} } = backup.metadata;
  if (reason === "BinlogGapDetected" && BINLOGS_EXPIRED in annotations) return true;
  return Boolean(deletionTimestamp) || (reason === "ManifestMissing" && !pointOf(backup));
}

/** The annotation is what programs read. The condition is for people. */
async function record(run: Run<Backup>, mode: keyof typeof RECORDS, proof: Proof): Promise<void> {
  const { annotation, condition } = RECORDS[mode];
  await run.patchMetadata({ annotations: { [annotation]: JSON.stringify(proof) } });
  const { status } = run.object;
  const conditions = withCondition(status?.conditions, {
    type: condition,
    status: proof.passed ? "True" : "False",
    reason: proof.reason,
    message: `Drill ${proof.drill} at ${proof.at}: ${proof.message}`,
  });
  await run.setStatus({ ...status, conditions });
}
