import { messageOf, Refusal } from "../../../../shared/errors.ts";
import { withCondition } from "../../../../shared/kube/conditions.ts";
import { isConflict, type KubeClient, KubeError, type KubeObject } from "../../../../shared/kube/kube-client.ts";
import { remoteConnections } from "../../../../shared/kube/remote/connect.ts";
import { secretReader } from "../../../../shared/kube/secrets.ts";
import type { Reconcile, RunResult } from "../../../../shared/queue/work-key.ts";
import { type Work, type WorkStatus, workKind } from "../../../../shared/resources/fleet/resource-binding.ts";
import { Run, type Services, type Wiring } from "../../../runtime/run.ts";
import { karmadaRuns, LAPSE_RECHECK_MS } from "../karmada-lease.ts";
import { groupOf, isAllowed, isDatabase, isOperation } from "../kinds.ts";
import { MEMBER_UID, memberOf, WORK_FINALIZER } from "../names.ts";
import { isUnseeded } from "../seed/seeding.ts";
import { APPLIED, isStored, lastReport, lastSeen, type Stated } from "../status/aggregate.ts";
import { healthOf } from "../status/health.ts";
import { refuseUnlessAllowed } from "../template.ts";
import { type Manifest, manifestOf } from "../works/manifest.ts";
import { bindingOf } from "../works/works.ts";
import { memberLanes, UNREACHABLE } from "./lanes.ts";
import { applyObject, withdrawObject } from "./member-object.ts";
import { refuseOlder } from "./plan-apply.ts";

/** The Secret with a member's kubeconfig, in the namespace of the member's Works. */
const KUBECONFIG = { secretName: "refloat-member", secretKey: "kubeconfig" };
const PATIENCE_MS = 2000;
/** Members are not watched, so that workers hold no connection and can scale to zero. */
const UNDER_WAY: RunResult = { recheckMs: 1000 };
const TROUBLED: RunResult = { recheckMs: 5000, idle: true };
const SETTLED: RunResult = { recheckMs: 30_000, idle: true };

type Visit = <T>(calls: (member: KubeClient) => Promise<T>) => Promise<T>;

/** Where no Karmada runs: applies a binding's Work in its member, and brings back the status. */
export function work(services: Services, { settings }: Wiring): Reconcile {
  const { kube } = services;
  const { karmadaLease, applyKinds } = settings;
  if (applyKinds.length === 0) return async () => ({});
  const isKarmadas = karmadaRuns(kube, karmadaLease);
  const connect = remoteConnections();
  const inLane = memberLanes(services.log, PATIENCE_MS);
  const isServed = (namespace: string): boolean =>
    settings.namespaces.length > 0 ? settings.namespaces.includes(namespace) : namespace !== "";

  return (key) =>
    inLane(key.namespace, key.name, async (callMember) => {
      const object = await kube.get(workKind, key);
      if (!object || !memberOf(object) || !isServed(bindingOf(object).namespace)) return {};
      if (await isKarmadas()) return { recheckMs: LAPSE_RECHECK_MS, idle: true };
      const visit: Visit = async (calls) => {
        const kubeconfig = (await secretReader(kube, key.namespace)(KUBECONFIG)) ?? "";
        const member = connect(kubeconfig, `Secret ${key.namespace}/${KUBECONFIG.secretName}`);
        return callMember(() => calls(member).catch(asRefusal));
      };
      const run = new Run(services, workKind, object);
      const step = object.metadata.deletionTimestamp ? withdraw : apply;
      return step(run, visit, applyKinds)
        .catch((error) => reportRefusal(run, error))
        .catch((error) => {
          if (isConflict(error)) return { recheckMs: 0 };
          throw error;
        });
    });
}

async function apply(run: Run<Work>, visit: Visit, applyKinds: readonly string[]): Promise<RunResult> {
  const manifest = ownManifest(run.object);
  if (!manifest) {
    const mend = "Delete the Work, and its binding writes it again.";
    throw new Refusal("InvalidManifest", `The Work holds no object of its binding's namespace. ${mend}`);
  }
  refuseUnlessAllowed(manifest, applyKinds);
  if (run.object.spec?.suspendDispatching) {
    const message = "The binding's spec.suspension holds this member back.";
    await setApplied(run, { status: "Unknown", reason: "Suspended", message });
    return {};
  }
  const before = lastSeen(run.object);
  const admit = (live: KubeObject): void => {
    if (!before && isUnseeded(run.object)) refuseOlder(live, run.object.metadata.creationTimestamp);
  };
  const { kind, live } = await visit((member) => applyObject(member, manifest, before !== undefined, admit));
  if (!live) {
    if (before && healthOf(before) !== "Unknown") {
      await setApplied(run, { status: "True", reason: "Ended", message: "It ended, and was then deleted there." });
      return {};
    }
    const mend = "Delete this Work to run it again.";
    throw new Refusal("DeletedInMember", `The ${manifest.kind} was deleted in the member before it ended. ${mend}`);
  }

  const { uid, namespace, name } = live.metadata;
  if (isDatabase(live) && run.object.metadata.annotations?.[MEMBER_UID] !== uid)
    await run.patchMetadata({ annotations: { [MEMBER_UID]: uid } });
  const version = kind.apiVersion.split("/").at(-1) ?? "";
  const group = groupOf(kind) || undefined;
  const identifier = { ordinal: 0, group, version, kind: kind.kind, resource: kind.plural, namespace, name };
  const report = { identifier, status: live.status as Record<string, unknown> | undefined, health: healthOf(live) };
  await setApplied(run, { status: "True", reason: "AppliedSuccessful", message: "The member has it." }, [report]);
  return nextLook(live);
}

async function withdraw(run: Run<Work>, visit: Visit, applyKinds: readonly string[]): Promise<RunResult> {
  const { metadata, spec } = run.object;
  if (!metadata.finalizers?.includes(WORK_FINALIZER)) return {};
  const manifest = ownManifest(run.object);
  // If seeding was refused before it began, the object in the member is not this Work's to delete.
  const isRefused = isUnseeded(run.object) && !lastReport(run.object);
  const mayDelete = manifest && !isRefused && isAllowed(manifest, applyKinds) && !spec?.preserveResourcesOnDeletion;
  if (mayDelete && !(await visit((member) => withdrawObject(member, manifest)))) return UNDER_WAY;
  await run.patchMetadata({ finalizers: metadata.finalizers.filter((name) => name !== WORK_FINALIZER) });
  return {};
}

/** The Work's manifest, only if it is in its binding's namespace: a member's credentials reach further than that. */
function ownManifest(object: Work): Manifest | undefined {
  const manifest = manifestOf(object);
  return manifest?.metadata.namespace === bindingOf(object).namespace ? manifest : undefined;
}

function nextLook(live: KubeObject): RunResult {
  const health = healthOf(live);
  if (isOperation(live)) return health === "Unknown" ? UNDER_WAY : SETTLED;
  const { state, observedGeneration } = (live.status ?? {}) as { state?: string; observedGeneration?: number };
  if (isDatabase(live)) {
    if (observedGeneration !== live.metadata.generation || state === "initializing" || state === "stopping")
      return UNDER_WAY;
  }
  return health === "Healthy" ? SETTLED : TROUBLED;
}

/** What a member turns down is shown in status, unlike a fault of the hub's. */
function asRefusal(error: unknown): never {
  if (!(error instanceof KubeError) || isConflict(error) || error.status >= 502) throw error;
  throw new Refusal("AppliedFailed", `The member answered ${error.status}: ${messageOf(error)}`);
}

async function reportRefusal(run: Run<Work>, error: unknown): Promise<RunResult> {
  if (!(error instanceof Refusal)) throw error;
  // What was applied before is probably still there.
  const status = error.reason === UNREACHABLE && lastReport(run.object) ? "Unknown" : "False";
  await setApplied(run, { status, reason: error.reason, message: error.message });
  return TROUBLED;
}

/** The last report stays unless there is a new one: it is the record that an operation has been started. */
async function setApplied(
  run: Run<Work>,
  stated: Omit<Stated, "type">,
  manifestStatuses: WorkStatus["manifestStatuses"] = run.object.status?.manifestStatuses,
): Promise<void> {
  const { status: before, metadata } = run.object;
  const applied = { ...stated, type: APPLIED, observedGeneration: metadata.generation };
  const status = { ...before, conditions: withCondition(before?.conditions, applied), manifestStatuses };
  if (!isStored(status, before, "manifestStatuses")) await run.setStatus(status);
}
