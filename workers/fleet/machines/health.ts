import { messageOf, Refusal } from "../../../shared/errors.ts";
import { isConflict, isForbidden, type ObjectName } from "../../../shared/kube/kube-client.ts";
import { type ConnectRemote, remoteConnections } from "../../../shared/kube/remote/connect.ts";
import { connectWorkload, slimNode } from "../../../shared/kube/remote/workload-cluster.ts";
import type { Reconcile, RunResult, WorkKey } from "../../../shared/queue/work-key.ts";
import {
  type CapiCluster,
  CLUSTER_API_KINDS,
  CLUSTER_NAME_LABEL,
  type ClusterApiKinds,
  type HealthCheck,
  type Machine,
  type Node,
  nodeKind,
} from "../../../shared/resources/fleet/cluster-api.ts";
import type { Settings } from "../../../shared/settings.ts";
import { type FindOperator, leaseHolder } from "../../runtime/lease-holder.ts";
import type { Run, Services, Wiring } from "../../runtime/run.ts";
import { assess, casesOf, nextDeadline, suspectNodes } from "./assess.ts";
import { reportRetry, reportUnreachable } from "./check-status.ts";
import { admit, type Check, listChecks, rulesOrRefusal } from "./checks.ts";
import { isTarget } from "./judge.ts";
import { notices } from "./notices.ts";
import { remediate, type Survey, type Tools } from "./remediate.ts";
import { steerDatabases } from "./steer-databases.ts";

export const CLUSTER_API_LEASE = "controller-leader-election-capi";

/** For changes that raise no event: a Lease expires, a Secret appears, or a member moves to another Node. */
const SLOW_RECHECK_MS = 30_000;
const RETRY_MS = 5000;

interface Context extends Tools {
  settings: Settings;
  kinds: ClusterApiKinds;
  connect: ConnectRemote;
  findController: FindOperator;
}

/** Serves MachineHealthChecks. A key names a Cluster, so that all of its checks share one read of its Nodes. */
export function health(services: Services, { settings }: Pick<Wiring, "settings">): Reconcile {
  const kinds = CLUSTER_API_KINDS[settings.clusterApiVersion];
  const context = {
    services,
    settings,
    kinds,
    machineKind: kinds.machine,
    notify: notices(services),
    connect: remoteConnections(),
    findController: leaseHolder(services.kube, CLUSTER_API_LEASE, [settings.clusterApiNamespace]),
  };
  return (key) =>
    reconcile(context, key).catch((error) => {
      if (isConflict(error)) return { recheckMs: 0 };
      throw error;
    });
}

async function reconcile(context: Context, key: WorkKey): Promise<RunResult> {
  const { services, kinds } = context;
  const [runs, cluster] = await Promise.all([
    listChecks(services, kinds.check, key),
    services.kube.get(kinds.cluster, key),
  ]);
  if (runs.length === 0 || cluster?.spec?.paused) return {};
  const home = await context.findController(key.namespace).catch(async (error) => {
    // Only an Event is raised, since the checks' status may be another controller's to write.
    const message = `Cannot tell whether Cluster API's controller runs: ${messageOf(error)}`;
    await warn(context, runs, "LeaseUnreadable", message);
    throw error;
  });
  return home ? standBack(context, runs, cluster, home) : serve(context, key, runs, cluster);
}

async function serve(
  context: Context,
  key: WorkKey,
  runs: Run<HealthCheck>[],
  cluster: CapiCluster | undefined,
): Promise<RunResult> {
  const checks: Check[] = [];
  let machines: Machine[];
  try {
    for (const run of runs) {
      const check = await admit(run, key, cluster);
      if (check) checks.push(check);
    }
    if (!cluster || checks.length === 0) return {};
    machines = await listMachines(context, cluster.metadata);
  } catch (error) {
    const valid = runs.filter(({ object }) => !(rulesOrRefusal(object) instanceof Refusal));
    if (!isConflict(error)) for (const run of valid) await reportRetry(run, error);
    throw error;
  }
  let survey: Survey;
  try {
    survey = await look(context, cluster, checks, machines);
  } catch (error) {
    for (const { run, rules } of checks) {
      const targets = machines.filter((machine) => isTarget(machine, rules));
      await reportUnreachable(run, targets, error);
    }
    if (error instanceof Refusal) return { recheckMs: SLOW_RECHECK_MS, idle: true };
    throw error;
  }
  const times = await Promise.all([remediate(context, survey), steer(context, survey)]);
  const next = Math.min(nextDeadline(survey.assessments), ...times);
  return next === Infinity ? {} : { recheckMs: Math.max(0, next - Date.now()) };
}

/** While Cluster API's own controller marks the Machines, Refloat only steers databases away from unhealthy ones. */
async function standBack(
  context: Context,
  runs: Run<HealthCheck>[],
  cluster: CapiCluster | undefined,
  home: string,
): Promise<RunResult> {
  const checks: Check[] = [];
  for (const run of runs) {
    const rules = rulesOrRefusal(run.object);
    const isGuarded = !(rules instanceof Refusal) && rules.guard;
    const left = `Cluster API's controller holds the Lease ${home}/${CLUSTER_API_LEASE}, so Refloat leaves this check to it.`;
    await context.notify(run.object, {
      type: isGuarded ? "Warning" : "Normal",
      reason: "LeftToClusterApi",
      message: isGuarded ? `${left} The guard holds nothing meanwhile.` : left,
      once: isGuarded ? "left-unguarded" : "left",
    });
    if (!(rules instanceof Refusal)) checks.push({ run, rules });
  }
  if (cluster && checks.length > 0) {
    const valid = checks.map(({ run }) => run);
    await look(context, cluster, checks, await listMachines(context, cluster.metadata)).then(
      (survey) => steer(context, survey),
      (error) => warnUnsteered(context, valid, error),
    );
  }
  return { recheckMs: SLOW_RECHECK_MS, idle: true };
}

function listMachines({ services, kinds }: Context, { namespace, name }: ObjectName): Promise<Machine[]> {
  return services.kube.list(kinds.machine, { namespace, labelSelector: `${CLUSTER_NAME_LABEL}=${name}` });
}

/** The Nodes are read after the Machines, so one that has just joined is not missed. It throws unless it saw them all. */
async function look(context: Context, cluster: CapiCluster, checks: Check[], machines: Machine[]): Promise<Survey> {
  const workload = await connectWorkload(context.services.kube, cluster.metadata, context.connect);
  // The time is taken first: a Node that was read before its deadline may have recovered by now.
  const now = Date.now();
  const nodes = new Map<string, Node>();
  for await (const { items } of workload.pages(nodeKind)) {
    for (const node of items) nodes.set(node.metadata.name, slimNode(node));
  }
  const assessments = checks.map((check) => assess(check, machines, { cluster, nodes, now }));
  return { workload, machines, assessments, cases: casesOf(assessments), now };
}

/** Returns when to run again, or Infinity. A fault here never holds up remediation. */
async function steer(context: Context, { workload, cases, assessments }: Survey): Promise<number> {
  const suspects = suspectNodes(cases);
  try {
    const isAvoiding = await steerDatabases(workload, suspects, context.settings.perconaNamespaces);
    return isAvoiding ? Date.now() + SLOW_RECHECK_MS : Infinity;
  } catch (error) {
    const runs = assessments.map(({ check }) => check.run);
    // A kubeconfig that may read only Nodes is no fault while there is nothing to tell.
    if (suspects.size > 0) await warnUnsteered(context, runs, error);
    return isForbidden(error) ? Infinity : Date.now() + RETRY_MS;
  }
}

function warnUnsteered(context: Context, runs: Run<HealthCheck>[], error: unknown): Promise<void> {
  const message = `Backups and archivers cannot be moved off unhealthy Machines: ${messageOf(error)}`;
  return warn(context, runs, "DatabasesNotTold", message);
}

/** At most once an hour for each reason. */
async function warn({ notify }: Context, runs: Run<HealthCheck>[], reason: string, message: string): Promise<void> {
  const once = `${reason.toLowerCase()}-${Math.floor(Date.now() / 3_600_000)}`;
  for (const { object } of runs) await notify(object, { type: "Warning", reason, message, once });
}
