import { isGood, proofsOf } from "../../../shared/database/operations/backups.ts";
import { restoreFaultOf } from "../../../shared/database/operations/restore-fault.ts";
import { isSafetyBackup } from "../../../shared/database/operations/safety-backups.ts";
import { formatTime, kubeTime } from "../../../shared/format.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import type { KubeObject } from "../../../shared/kube/kube-client.ts";
import type { Backup } from "../../../shared/resources/operations/backup.ts";
import type { Drill } from "../../../shared/resources/operations/drill.ts";
import { hasEnded } from "../../../shared/resources/operations/operation-kinds.ts";
import { readProgress } from "../../../shared/resources/operations/progress.ts";
import type { Problem, Proof, Protection } from "../../../shared/resources/policy/protection.ts";
import type { Made } from "../schedule/assess.ts";

type Identity = Pick<Problem, "type" | "subject">;

/** How an operation ended. */
export interface Ending {
  name: string;
  at: number;
  failure?: { reason: string; message: string };
}

export function isSameProblem(a: Identity, b: Identity): boolean {
  return a.type === b.type && a.subject === b.subject;
}

/** The ending of a finished operation, or none if it was cancelled. `cause` is the failure text from its status. */
export function endingOf(operation: KubeObject, cause: string | undefined): Ending[] {
  const { name, creationTimestamp } = operation.metadata;
  const progress = readProgress(operation);
  if (progress?.failure?.reason === "Cancelled") return [];
  const failure = cause === undefined ? undefined : { reason: progress?.failure?.reason ?? "Failed", message: cause };
  return [{ name, at: Date.parse(progress?.since ?? creationTimestamp), failure }];
}

/** A failure stands until something later succeeds. Deleting its object mends nothing. */
export function lastingFailure(identity: Identity, endings: Ending[], before: readonly Problem[]): Problem[] {
  const known = before.find((problem) => isSameProblem(problem, identity));
  const [last] = endings.toSorted((a, b) => b.at - a.at);
  if (known && (!last || last.at < Date.parse(known.since))) return [known];
  if (!last?.failure) return [];
  const { reason, message } = last.failure;
  const what = identity.type.replace(/Failed$/, "");
  const since = new Date(last.at).toISOString();
  const cure = `a later ${what.toLowerCase()}${identity.subject ? ` to storage ${identity.subject}` : ""} succeeds`;
  return [
    {
      ...identity,
      object: last.name,
      reason,
      message: pastFailure(`${what} ${last.name} failed: ${message}`, since, cure),
      since,
    },
  ];
}

/** Adds to a failure's message when it happened, and what clears it. */
function pastFailure(failure: string, at: string, cure: string): string {
  return `${failure.replace(/\.$/, "")}. That was at ${formatTime(new Date(at))}, and it stands until ${cure}.`;
}

/** The damage that a restore found in the latest backup, which the next restore would use too. */
export function foundDamage({ backups }: Made, lastBackup: Protection["lastBackup"]): Problem[] {
  const backup = backups.find(({ kind, metadata }) => kind === lastBackup?.kind && metadata.name === lastBackup.name);
  const damage = backup && restoreFaultOf(backup)?.damage;
  if (!damage) return [];
  const { restore, reason, message, at } = damage;
  const { drill } = proofsOf(backup);
  if (drill?.passed && Date.parse(drill.at) > Date.parse(at)) return [];
  const failure = `Restore ${restore} found backup ${backup.metadata.name} or its archive damaged: ${message}`;
  return [
    {
      type: "BackupDamaged",
      object: restore,
      reason,
      message: pastFailure(failure, at, "a new backup is taken, or a drill of this one passes"),
      since: at,
    },
  ];
}

/** A scheduled storage's failure is cleared only by a backup to that storage, any other by any later backup. */
export function backupFailures(
  backups: readonly Backup[],
  scheduled: readonly string[],
  before: readonly Problem[],
): Problem[] {
  // A safety backup that succeeds does not show that the database can be backed up.
  const telling = backups.filter((backup) => !isSafetyBackup(backup) || backup.status?.state === "Failed");
  const endings = telling.filter(hasEnded).flatMap((backup) => {
    const { spec, status } = backup;
    const cause =
      status?.error ?? findCondition(status?.conditions, "Complete")?.message ?? "Its status gives no cause.";
    const storage = spec?.storageName ?? "";
    return endingOf(backup, status?.state === "Failed" ? cause : undefined).map((ending) => ({ ...ending, storage }));
  });
  const type = "BackupFailed";
  const elsewhere = endings.filter(({ storage, failure }) => !failure || !scheduled.includes(storage));
  return [
    ...[...new Set(scheduled)].flatMap((subject) =>
      lastingFailure(
        { type, subject },
        endings.filter(({ storage }) => storage === subject),
        before,
      ),
    ),
    ...lastingFailure({ type }, elsewhere, before),
  ];
}

type Proofs = Pick<Protection, "lastDrill" | "lastVerify">;

/** The newest drill and verify results, which outlast their backups. A failed Drill that marked none counts too. */
export function newestProofs(made: Made, before: Proofs | undefined): Proofs {
  // A safety backup holds data that the database has left, so trying it says nothing of the live data.
  const backups = made.backups.filter((backup) => !isSafetyBackup(backup));
  const safety = made.backups.filter(isSafetyBackup).map(({ metadata }) => metadata.name);
  // Nor does a drill that was refused for its own spec.
  const drills = made.drills.filter(
    ({ spec, status }) =>
      !safety.includes(spec?.backupName ?? "") && !spec?.checks?.length && status?.reason !== "InvalidSource",
  );
  const newest = (mode: "drill" | "verify", known: Proof | undefined): Proof | undefined => {
    const proofs = [...backups.map((backup) => proofsOf(backup)[mode]), known].filter((proof) => proof !== undefined);
    const hasProof = ({ metadata }: Drill): boolean =>
      proofs.some(
        ({ drill, at }) => drill === metadata.name && Date.parse(at) >= Date.parse(metadata.creationTimestamp),
      );
    const unproved = drills.filter(
      (drill) =>
        drill.status?.state === "Failed" && (drill.spec?.mode === "Verify") === (mode === "verify") && !hasProof(drill),
    );
    // A drill that found no backup to try says nothing of a backup that came later.
    const stands = (proof: Proof): boolean =>
      !foundNoBackup(proof) ||
      !backups.some((one) => isGood(one) && Date.parse(one.status?.completed ?? "") >= Date.parse(proof.at));
    return [...proofs, ...unproved.flatMap(failedProof)]
      .filter(stands)
      .sort((a, b) => Date.parse(b.at) - Date.parse(a.at))[0];
  };
  return { lastDrill: newest("drill", before?.lastDrill), lastVerify: newest("verify", before?.lastVerify) };
}

export function proofFailures({ lastDrill, lastVerify }: Proofs, before: readonly Problem[]): Problem[] {
  // A drill reads every part as well, so one that passes ends a verify's failure, for good.
  const isOutdated =
    lastDrill &&
    lastVerify &&
    Date.parse(lastDrill.at) > Date.parse(lastVerify.at) &&
    (lastDrill.passed || !before.some(({ type }) => type === "VerifyFailed"));
  const failure = (type: string, proof: Proof | undefined): Problem[] => {
    if (!proof || proof.passed) return [];
    const { drill, backup, reason, at } = proof;
    const passes = `a later ${type === "VerifyFailed" ? "verify or " : ""}drill passes`;
    const failed = `Drill ${drill} failed${backup ? ` on backup ${backup}` : ""}: ${proof.message}`;
    const message = pastFailure(failed, at, foundNoBackup(proof) ? "a backup succeeds" : passes);
    return [{ type, object: drill, reason, message, since: at }];
  };
  return [...failure("DrillFailed", lastDrill), ...failure("VerifyFailed", isOutdated ? undefined : lastVerify)];
}

function foundNoBackup({ reason }: Proof): boolean {
  return reason === "BackupNotFound" || reason === "BackupNotSucceeded";
}

function failedProof(drill: Drill): Proof[] {
  const backup = drill.status?.backupName ?? "";
  return endingOf(drill, drill.status?.message ?? "Its status gives no cause.").flatMap(({ name, at, failure }) =>
    failure ? [{ passed: false, at: kubeTime(new Date(at)), drill: name, backup, ...failure }] : [],
  );
}
