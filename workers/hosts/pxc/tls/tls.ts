import { isDeepStrictEqual } from "node:util";
import { type Secret, secretKind } from "../../../../shared/resources/core.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { isOurs } from "../../../platform/kubernetes/write-object.ts";
import type { Run } from "../../../runtime/run.ts";
import type { MembersWarning } from "../../host.ts";
import type { Capability } from "../cluster/capability.ts";
import { problemsWith, REPORT_RECHECK_MS, refreshFiles, servingMembers } from "../cluster/member-files.ts";
import { readMembers } from "../members/member-pods.ts";
import { tlsInEffectName } from "../members/mounted-files.ts";
import { findWorkload } from "../objects/owned-objects.ts";
import { nextTls, type TlsState } from "./plan-tls.ts";
import { wantsTls } from "./supplied.ts";
import { readTls, revisionOf, type StoredTls, writeTls } from "./tls-secret.ts";
import { type Wanted, wantedBundles } from "./wanted-bundles.ts";

const ISSUE_RECHECK_MS = 2000;
const LOADING = "The members are loading new certificates.";

/**
 * Has certificates issued, checks them, and hands them to the members through a Secret of its own, in steps that
 * keep every member trusting every other.
 */
export const tls: Capability = {
  name: "tls",
  async prepare(run) {
    const { kube } = run.services;
    const { namespace, name } = run.object.metadata;
    const live = await kube.get(secretKind, { namespace, name: tlsInEffectName(name) });
    const stored = live ? readTls(live) : await firstState(run);
    if (!stored) return {};
    const { state } = stored;
    const isOn = await wantsTls(kube, run.object);

    let wanted: Wanted | undefined;
    try {
      // Certificates that are still needed are still renewed.
      if (isOn || (state.encrypted && !(await isStopped(run))))
        wanted = await wantedBundles(run, state.bundles, Date.now());
    } catch (error) {
      await keepAsItIs(run, stored, live);
      throw error;
    }
    const { awaited = [], notes = [], dueAt = Number.POSITIVE_INFINITY } = wanted ?? {};
    if (wanted && !wanted.bundles) {
      await keepAsItIs(run, stored, live);
      return { pending: awaited, notes, recheckMs: ISSUE_RECHECK_MS };
    }
    const { now, pending } = await advance(run, stored, live, wanted);
    const warnings = specWarnings(run.object, isOn, now);
    if (!live) for (const warning of warnings) await run.event({ type: "Warning", ...warning });
    const soon = pending.length > 0 ? REPORT_RECHECK_MS : awaited.length > 0 ? ISSUE_RECHECK_MS : undefined;
    return {
      pending: [...awaited, ...pending],
      notes,
      warnings: live ? warnings : [],
      recheckMs: soon ?? Math.max(dueAt - Date.now(), 0),
    };
  },
};

async function advance(
  run: Run<PxcCluster>,
  { state, loading }: StoredTls,
  live: Secret | undefined,
  wanted: Wanted | undefined,
): Promise<{ now: TlsState; pending: string[] }> {
  const { kube } = run.services;
  const bundles = wanted?.bundles;
  const isReached = isDeepStrictEqual(state.bundles, bundles) && state.encrypted === Boolean(bundles);
  if (live && isReached && !loading) return { now: state, pending: [] };

  const stopped = (await isStopped(run)) || (!live && (await hasNeverRun(run)));
  const members = loading ? await servingMembers(kube, run.object) : [];
  const behind = members.filter(({ inEffect }) => inEffect.tls && inEffect.tls !== revisionOf(state));
  const now = nextTls(state, { wanted: bundles, stopped, confirmed: behind.length === 0 });
  const hasBoth = Boolean(state.bundles && now.bundles);
  const stillLoading = !stopped && hasBoth && (behind.length > 0 || revisionOf(now) !== revisionOf(state));
  await writeTls(kube, run.object, { state: now, loading: stillLoading }, live);
  if (!stillLoading) return { now, pending: [] };
  await refreshFiles(kube, behind);
  return { now, pending: [LOADING, ...problemsWith(behind, "tls", "cannot load them")] };
}

/** The first TLS state: a running cluster stays encrypted or not, as it is. Undefined for another controller's. */
async function firstState({ services: { kube }, object }: Run<PxcCluster>): Promise<StoredTls | undefined> {
  const statefulSet = await findWorkload(kube, object.metadata, "pxc");
  if (statefulSet && !isOurs(statefulSet)) return undefined;
  const members = statefulSet ? await servingMembers(kube, object) : [];
  return { state: { encrypted: members.some(({ inEffect }) => inEffect.encrypted) }, loading: false };
}

/**
 * No member's pod starts without the Secret. That keeps a new cluster from starting unprotected, but must not hold
 * up one that runs without TLS.
 */
async function keepAsItIs(run: Run<PxcCluster>, stored: StoredTls, live: Secret | undefined): Promise<void> {
  if (live || stored.state.encrypted || (await hasNeverRun(run))) return;
  await writeTls(run.services.kube, run.object, stored, undefined);
}

/** Whether no member has ever started. The cluster's pods may exist, and be waiting for the Secret. */
async function hasNeverRun({ services, object }: Run<PxcCluster>): Promise<boolean> {
  const pods = await readMembers(services.kube, object.metadata, false);
  return !pods.some(({ started }) => started) && !(await services.hosts.pxc.observe(object)).version;
}

async function isStopped({ services, object }: Run<PxcCluster>): Promise<boolean> {
  return (await services.hosts.pxc.observe(object)).members.length === 0;
}

function specWarnings(cluster: PxcCluster, isOn: boolean, { encrypted }: TlsState): MembersWarning[] {
  const restart = "Set spec.pause, wait until the cluster is paused, and clear it.";
  const warnings: MembersWarning[] = [];
  if (isOn && cluster.spec?.tls?.enabled === false) {
    const message = "spec.tls.enabled is false, but TLS stays on unless spec.unsafeFlags.tls is true as well.";
    warnings.push({ reason: "UnsafeTls", message });
  }
  if (isOn && !encrypted) {
    const message = `Clients can use TLS, but traffic between the members is encrypted only after a full stop. ${restart}`;
    warnings.push({ reason: "TrafficNotEncrypted", message });
  }
  if (!isOn && encrypted)
    warnings.push({ reason: "TlsStillOn", message: `TLS is turned off only after a full stop. ${restart}` });
  return warnings;
}
