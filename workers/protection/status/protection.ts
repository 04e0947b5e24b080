import { bandwidthOf, CAPPED_WORK } from "../../../shared/database/bandwidth.ts";
import type { Database } from "../../../shared/database/database.ts";
import { findEncryption, settleEncryption } from "../../../shared/database/encryption/encryption.ts";
import { type Coverage, coverageOf, readCoverage } from "../../../shared/database/history/coverage.ts";
import { historyOfObjects, listRecords } from "../../../shared/database/history/load-history.ts";
import { isBackedUp, PROTECTABLE_KINDS } from "../../../shared/database/kinds.ts";
import { originsOf } from "../../../shared/database/lineage.ts";
import { Refusal } from "../../../shared/errors.ts";
import { isConflict, type KubeClient } from "../../../shared/kube/kube-client.ts";
import { readAnnotation } from "../../../shared/kube/read-annotation.ts";
import { readingOnce } from "../../../shared/kube/read-once.ts";
import type { Reconcile, RunResult } from "../../../shared/queue/work-key.ts";
import { PROTECTION } from "../../../shared/resources/annotations.ts";
import { secretKind } from "../../../shared/resources/core.ts";
import { text } from "../../../shared/resources/fields.ts";
import { backupPolicyKind, backupPolicySpec } from "../../../shared/resources/policy/backup-policy.ts";
import { type Protection, protectionSchema } from "../../../shared/resources/policy/protection.ts";
import { retentionSchema } from "../../../shared/resources/policy/retention.ts";
import { unknownField } from "../../../shared/resources/unknown-field.ts";
import { mirrorTaskOf } from "../../platform/platform.ts";
import type { Services, Wiring } from "../../runtime/run.ts";
import { type CheckCache, checkCache } from "../archive/prove-coverage.ts";
import { fallenBehind } from "../archive/silence.ts";
import { SURVEY_AGAIN_MS, surveyArchive } from "../archive/survey.ts";
import { runMirrors } from "../mirror/run-mirrors.ts";
import { listMade, type Made, NOTHING_MADE } from "../schedule/assess.ts";
import { readSubject, type Subject } from "../subject.ts";
import { writeDatabase } from "../write-database.ts";
import { judgeProtection } from "./judge.ts";
import { protectedCondition, reportOnPolicy, reportSuperseded, statusFor } from "./policy-status.ts";

const STOPPING_RECHECK_MS = 500;

/** The uid keeps a copied manifest from inheriting another database's past. */
const storedSchema = protectionSchema.extend({ uid: text });

/** Says how well one database is protected, on the database and on its policy, and raises the policy's alerts. */
export function protection(services: Services, wiring: Wiring): Reconcile {
  const checks = checkCache();
  return async (key) => {
    try {
      return await report(services, wiring, checks, await readSubject(services, wiring.settings, key));
    } catch (error) {
      if (isConflict(error)) return { recheckMs: 0 };
      throw error;
    }
  };
}

async function report(
  services: Services,
  { settings }: Wiring,
  checks: CheckCache,
  subject: Subject,
): Promise<RunResult> {
  const { ref, database, policy } = subject;
  if (!policy && !(subject.backedUp && subject.ours)) {
    if (!(await services.platform.archivers.remove(mirrorTaskOf(ref)))) return { recheckMs: STOPPING_RECHECK_MS };
    await writeDatabase(services, subject, { annotation: { name: PROTECTION, value: undefined }, condition: null });
    return { look: "gone" };
  }
  const [made, refusals] = await Promise.all([
    subject.hasBackups ? listMade(services.kube, ref) : NOTHING_MADE,
    refusalsOf(services.kube, subject),
  ]);
  const now = Date.now();
  // No coverage is published on a database that another controller runs, so this run checks its storages itself.
  const theirs = subject.ours ? undefined : subject.backedUp;
  const kube = readingOnce(services.kube, [secretKind, backupPolicyKind]);
  const survey = theirs && (await surveyArchive(kube, await listRecords(kube, theirs, "live"), checks));
  const looked = survey && {
    ...survey.coverage,
    behindSince: theirs.paused ? undefined : fallenBehind(theirs, survey.live, now),
  };
  const coverage = looked ?? (subject.backedUp ? await findCoverage(kube, subject, subject.backedUp, made) : {});
  const before = lastJudgement(subject);
  const sites = await runMirrors(services, subject, made.backups, before);
  const facts = {
    subject,
    made,
    coverage,
    refusals,
    sites,
    before,
    installation: settings.leaderNamespace,
    now,
  };
  const { protection, changesAt } = judgeProtection(facts);

  const policyChangesAt =
    policy && (await reportOnPolicy(services, settings, { subject, policy, protection, refusals, now }));
  const annotation = {
    name: PROTECTION,
    value: JSON.stringify(storedSchema.parse({ ...protection, uid: database?.metadata.uid ?? "" })),
  };
  await writeDatabase(services, subject, { annotation, condition: protectedCondition(protection) });
  await reportSuperseded(services, subject);

  const next = Math.min(changesAt ?? Number.POSITIVE_INFINITY, policyChangesAt ?? Number.POSITIVE_INFINITY);
  const dueMs = Number.isFinite(next) ? next - Date.now() : undefined;
  // A task that is stopping, or catching up, is looked at on time, however large the fleet.
  const isCatchingUp = sites.findings.length === 0 && sites.mirrors?.some(({ behindSince }) => behindSince);
  const isBusy = sites.mirrors?.length === 0 || isCatchingUp;
  if (survey)
    return { recheckMs: Math.min(SURVEY_AGAIN_MS, sites.recheckMs ?? Infinity), idle: !isBusy, dueMs, look: "made" };
  const look = subject.backedUp && subject.ours ? undefined : "gone";
  if (sites.recheckMs === undefined) return { recheckMs: dueMs, look };
  return { recheckMs: Math.min(sites.recheckMs, dueMs ?? Infinity), idle: !isBusy, dueMs, look };
}

/** The coverage that the archive workflow published. Until there is one, an unchecked one from the objects alone. */
async function findCoverage(kube: KubeClient, { ours }: Subject, database: Database, made: Made): Promise<Coverage> {
  const published = ours && readCoverage(database);
  if (published) return published;
  const records =
    originsOf(database).length > 0
      ? await listRecords(kube, database, "live")
      : { database, backups: made.backups, sources: [] };
  const coverage = await coverageOf(records, historyOfObjects(records));
  return {
    ...coverage,
    unchecked: coverage.lastBackup && { reason: "NotChecked", message: "Its storages have not been checked yet." },
  };
}

function lastJudgement({ ref, database, policy }: Subject): Protection | undefined {
  const stored = database && readAnnotation(database, PROTECTION, storedSchema);
  const own = stored && stored.uid === database?.metadata.uid ? protectionSchema.parse(stored) : undefined;
  return (policy && statusFor(policy, ref)?.protection) ?? own;
}

async function refusalsOf(kube: KubeClient, { ref, database, policy }: Subject): Promise<Refusal[]> {
  const kinds = PROTECTABLE_KINDS.map(({ kind }) => kind);
  if (!kinds.includes(ref.kind)) {
    return [
      new Refusal("UnsupportedTarget", `spec.targetRef.kind is "${ref.kind}". Set it to one of: ${kinds.join(", ")}.`),
    ];
  }
  const absent = `${ref.kind} "${ref.name}" was not found in namespace ${ref.namespace}. Create it, or correct spec.targetRef.`;
  const refusals = database ? [] : [new Refusal("TargetNotFound", absent)];
  if (database?.replicated?.unfit) refusals.push(new Refusal("StatefulSetUnfit", database.replicated.unfit));
  const misplaced =
    database && !database.replicated && ["storages", "archive"].find((field) => field in (policy?.spec ?? {}));
  if (misplaced) {
    const mend = isBackedUp(database)
      ? `Remove it: this ${ref.kind} has them in its own spec.backup.`
      : "Give the policy spec.storages. If a StatefulSet's image does not tell what it runs, set spec.connection.engine too.";
    refusals.push(new Refusal("InvalidSpec", `spec.${misplaced} has no effect. ${mend}`));
  }
  try {
    if (policy) await (database ? settleEncryption : findEncryption)(kube, ref);
    for (const work of CAPPED_WORK) bandwidthOf(policy, work);
    const misspelt =
      unknownField(policy?.spec ?? {}, backupPolicySpec, "spec") ??
      unknownField(policy?.spec?.retention ?? {}, retentionSchema, "spec.retention");
    return misspelt && !misplaced ? [...refusals, new Refusal("InvalidSpec", misspelt)] : refusals;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return [...refusals, error];
  }
}
