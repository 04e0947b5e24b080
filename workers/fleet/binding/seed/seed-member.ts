import { isDeepStrictEqual } from "node:util";
import { readPxc } from "../../../../shared/database/readers/pxc.ts";
import { Refusal } from "../../../../shared/errors.ts";
import { formatTime } from "../../../../shared/format.ts";
import { findCondition } from "../../../../shared/kube/conditions.ts";
import { secretReader } from "../../../../shared/kube/secrets.ts";
import { ENCRYPTION_SECRET, TIMELINE } from "../../../../shared/resources/annotations.ts";
import { targetsOf, type Work } from "../../../../shared/resources/fleet/resource-binding.ts";
import { type Restore, restoreKind } from "../../../../shared/resources/operations/restore.ts";
import { type PxcCluster, pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { UNREACHABLE } from "../apply/lanes.ts";
import { BUSY } from "../apply/plan-apply.ts";
import { isAmong } from "../kinds.ts";
import { MEMBER_UID, memberOf } from "../names.ts";
import { APPLIED, appliedCondition, lastSeen } from "../status/aggregate.ts";
import type { BindingRun } from "../status/report.ts";
import { refuseUnlessAllowed } from "../template.ts";
import { type Manifest, manifestOf } from "../works/manifest.ts";
import type { Works } from "../works/works.ts";
import { afterRestore, type MoveFacts, silenceMs } from "./after-restore.ts";
import { findSeedPoint, type SeedPoint, unknownSource } from "./seed-point.ts";
import { ACCEPT_LOSS, holdsData, MOVE, SEEDING, type Seeding, seedingOf } from "./seeding.ts";

export interface SeedContext {
  run: BindingRun;
  works: Works;
  manifest: Manifest;
  applyKinds: readonly string[];
}

/** What one member's seeding waits for. Its Works' events wake the binding, but the bucket sends none. */
export interface Waiting {
  message: string;
  recheckMs?: number;
}

const BUCKET_RECHECK_MS = 3000;

/** Checks that there is something to seed from, and only then gives the new member its Work. */
export async function beginSeeding(context: SeedContext, member: string, source: Work): Promise<Waiting> {
  const { works, manifest, applyKinds } = context;
  if (!isAmong(manifest, [pxcClusterKind])) {
    const mend = "Remove the annotation to start it empty, and restore it with its own operator.";
    throw new Refusal("SeedingUnsupported", `Refloat keeps no backups of a ${manifest.kind} to seed from. ${mend}`);
  }
  if (applyKinds.length > 0) refuseUnlessAllowed(restoreKind, applyKinds);
  const from = memberOf(source);
  const known = source.metadata.annotations?.[MEMBER_UID];
  if (!known && works.ofTemplate.filter(holdsData).length > 1) throw unknownSource(readPxc(clusterIn(context, from)));
  const { uid } = await survey(context, from, known);
  await works.write(member, manifest, { [SEEDING]: JSON.stringify({ from, uid } satisfies Seeding) });
  return { message: "Waiting for its database to start." };
}

/** Takes the next step. Undefined once the member has the data. A Refusal leaves the old member serving. */
export async function goOnSeeding(context: SeedContext, work: Work, seeding: Seeding): Promise<Waiting | undefined> {
  const { works } = context;
  const member = memberOf(work);
  const { from, uid, restore } = seeding;
  const note = (change: Partial<Seeding>): Promise<void> => noteSeeding(works, member, { ...seeding, ...change });
  const restoring = works.live.find(
    (one) => memberOf(one) === member && manifestOf(one)?.metadata.name === restore?.name,
  );
  for (const one of restoring ? [work, restoring] : [work]) {
    const applied = appliedCondition(one);
    if (applied && applied.status !== "True" && applied.reason !== BUSY)
      throw new Refusal(applied.reason, applied.message);
  }

  if (!restoring) {
    const { state, message = [] } = lastSeen<PxcCluster>(work)?.status ?? {};
    if (state !== "ready" && !restore) return { message: ["Waiting for its database to start.", ...message].join(" ") };
    return startRestore(context, work, seeding, await survey(context, from, uid));
  }
  const { state, comments = "", completed = "" } = lastSeen<Restore>(restoring)?.status ?? {};
  if (state === "Failed") {
    const mend = `To try again, delete the Work ${restoring.metadata.namespace}/${restoring.metadata.name}.`;
    throw new Refusal("SeedingFailed", `The restore failed. ${comments} ${mend}`);
  }
  if (state !== "Succeeded") return { message: `Restoring the data of ${from}. ${comments}`.trim() };

  let done = `${member} was seeded from ${from}. ${comments}`;
  if (isLeaving(context, from)) {
    const point = await survey(context, from, uid);
    const source = works.inMember(from);
    const archive = { ...point, silenceMs: silenceMs(readPxc(clusterIn(context, from))) };
    // Deleting the old member's Work also counts as accepting the loss.
    const approved = !source || context.run.object.metadata.annotations?.[ACCEPT_LOSS]?.trim() === from;
    const facts = {
      seeding,
      ...stateOf(source),
      archive,
      approved,
      restoredAt: Date.parse(completed),
      now: Date.now(),
    };
    const step = afterRestore(facts);
    if (step.next === "restore") return startRestore(context, work, seeding, point);
    if (step.next === "wait") {
      await note({ ...step.note });
      const problem = source && appliedCondition(source);
      const message = problem?.status === "True" ? step.message : `${step.message} ${problem?.message ?? ""}`.trim();
      return { message, recheckMs: BUCKET_RECHECK_MS };
    }
    const how = facts.source === "silent" ? "did not answer" : "was stopped";
    done +=
      seeding.drain && point.drained === seeding.drain
        ? ` ${from} was stopped, and every commit that it had has moved.`
        : ` ${from} ${how}, and its archive is proved whole until ${formatTime(new Date(point.completeUntil))}. Any later commit that did not reach the archive is only on its volumes.`;
    // The old member is marked as moved first, so that no later run can start the old member again.
    if (source) await works.write(from, paused(clusterIn(context, from)), { [MOVE]: "moved" });
  }
  await note({ done, stopping: undefined, drain: undefined });
  return undefined;
}

export async function noteSeeding(works: Works, member: string, seeding: Seeding): Promise<void> {
  const work = works.inMember(member);
  const text = JSON.stringify(seeding);
  if (work && !isDeepStrictEqual(seedingOf(work), JSON.parse(text))) await works.patch(work, { [SEEDING]: text });
}

export function paused(manifest: Manifest): Manifest {
  return { ...manifest, spec: { ...manifest.spec, pause: true } };
}

/** Each round has a name of its own, and is noted before its Work exists, so that none can run twice. */
async function startRestore(context: SeedContext, work: Work, seeding: Seeding, point: SeedPoint): Promise<Waiting> {
  const { run, works, manifest } = context;
  const { namespace, annotations: given } = manifest.metadata;
  const round = (seeding.restore?.round ?? 0) + 1;
  const name = `${manifest.metadata.name}-seed-${work.metadata.uid.slice(0, 5)}-${round}`;
  await noteSeeding(works, memberOf(work), { ...seeding, restore: { name, round, mark: point.mark } });
  const keys = run.object.metadata.annotations?.[ENCRYPTION_SECRET] ?? given?.[ENCRYPTION_SECRET];
  const annotations = {
    ...(point.timeline && { [TIMELINE]: point.timeline }),
    ...(keys && { [ENCRYPTION_SECRET]: keys }),
  };
  const { apiVersion, kind } = restoreKind;
  await works.write(memberOf(work), { apiVersion, kind, metadata: { namespace, name, annotations }, spec: point.spec });
  return { message: `Restoring the data of ${seeding.from}.` };
}

function survey(context: SeedContext, from: string, uid: string | undefined): Promise<SeedPoint> {
  const cluster = readPxc(clusterIn(context, from));
  if (isLeaving(context, from) && !cluster.archive.enabled) {
    const mend = `Put ${from} back into spec.clusters, turn spec.backup.pitr on, and take a backup.`;
    throw new Refusal("NotArchived", `${from} does not archive its binlogs, so a move would lose commits. ${mend}`);
  }
  return findSeedPoint(cluster, uid, secretReader(context.run.services.kube, cluster.metadata.namespace));
}

/** The database as that member was given it. A leaving member's Work does not follow the template. */
function clusterIn({ works, manifest }: SeedContext, member: string): PxcCluster & Manifest {
  const work = works.inMember(member);
  return ((work && manifestOf(work)) ?? manifest) as PxcCluster & Manifest;
}

function isLeaving({ run }: SeedContext, member: string): boolean {
  return !targetsOf(run.object).some(({ name }) => name === member);
}

function stateOf(work: Work | undefined): Pick<MoveFacts, "source" | "silentSince"> {
  const applied = findCondition(work?.status?.conditions, APPLIED);
  const silentSince = Date.parse(applied?.lastTransitionTime ?? "") || 0;
  if (!work || applied?.reason === UNREACHABLE) return { source: "silent", silentSince };
  // Whatever else keeps its Work from being applied, its last report may be stale, and it may well be serving.
  if (appliedCondition(work)?.status !== "True") return { source: "serving", silentSince };
  const { state, pxc } = lastSeen<PxcCluster>(work)?.status ?? {};
  if (state === "paused") return { source: "paused", silentSince };
  return { source: pxc?.ready ? "serving" : "idle", silentSince };
}
