import { messageOf, Refusal } from "../../../../shared/errors.ts";
import { isNamespaceTerminating } from "../../../../shared/kube/kube-client.ts";
import type { RunResult } from "../../../../shared/queue/work-key.ts";
import { holdingFinalizers, type PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { claimForCluster, clusterClaim, releaseForCluster } from "../../../runtime/database-lease.ts";
import type { Run } from "../../../runtime/run.ts";
import { judge, RECHECK_MS } from "../../cluster-state.ts";
import type { Findings } from "../cluster/capability.ts";
import { mysqlStatus } from "../cluster/mysql-status.ts";
import { backupUnderWay } from "../cluster/under-way.ts";
import { deleteCertificates, deleteData, deleteProxyData } from "./remains.ts";

const CLAIM = "deletion";

/** Percona's finalizers, without `percona.com/`: whether each needs the members stopped, and what it deletes. */
const FINALIZERS = new Map<string, { stops: boolean; remove?(run: Run<PxcCluster>): Promise<void> }>([
  ["delete-pxc-pods-in-order", { stops: true }],
  ["delete-pxc-pvc", { stops: true, remove: deleteData }],
  ["delete-proxysql-pvc", { stops: false, remove: deleteProxyData }],
  ["delete-ssl", { stops: false, remove: deleteCertificates }],
]);

/**
 * Serves Percona's finalizers on a deleted cluster. `result` ends the run; without it the cluster is still looked after.
 * Apart from the Lease nothing is created, since the namespace may be going too.
 */
export async function finalize(run: Run<PxcCluster>): Promise<Findings & { result?: RunResult }> {
  const names = holdingFinalizers(run.object);
  if (names.length === 0) return {};
  const unknown = names.filter((name) => !FINALIZERS.has(plain(name))).join(", ");
  if (unknown) {
    const message = `The cluster keeps running: Refloat does not serve ${unknown}. Remove that from metadata.finalizers to go on with the deletion.`;
    return { warnings: [{ reason: "DeletionHeld", message, once: "deletion-held" }] };
  }

  const { kube, hosts } = run.services;
  const backup = run.object.status?.state === "stopping" ? undefined : await backupUnderWay(kube, run.object);
  const waiting = backup ? `Waiting for ${backup}.` : await claim(run);
  if (waiting) return { pending: [`The cluster has been deleted. ${waiting}`] };

  const served = names.map((name) => FINALIZERS.get(plain(name)));
  try {
    const hasStopped =
      !served.some((finalizer) => finalizer?.stops) ||
      (await (hosts.pxc.stop?.(run.object) ?? hosts.pxc.release(run.object.metadata)));
    if (!hasStopped) return { result: await showStopping(run) };
    for (const finalizer of served) await finalizer?.remove?.(run);
  } catch (error) {
    // Once members have been stopped, the cluster's upkeep must not start them again.
    if (!(error instanceof Refusal))
      return { result: await showStopping(run, `Retrying after a fault: ${messageOf(error)}`) };
    await releaseForCluster(kube, run.object, CLAIM);
    throw error;
  }
  await run.patchMetadata({ finalizers: run.object.metadata.finalizers?.filter((name) => !names.includes(name)) });
  await releaseForCluster(kube, run.object, CLAIM);
  return { result: { recheckMs: 0 } };
}

/** Takes the Lease for the deletion. It waits for a restore, but takes it from the cluster's own capabilities. */
async function claim({ object, services: { kube } }: Run<PxcCluster>): Promise<string | undefined> {
  const holder = await clusterClaim(kube, object);
  if (holder && holder !== CLAIM) await releaseForCluster(kube, object, holder);
  return claimForCluster(kube, object, CLAIM).catch((error: unknown) => {
    // In a terminating namespace nothing else can create a Lease either, so the deletion goes on without one.
    if (isNamespaceTerminating(error)) return undefined;
    throw error;
  });
}

async function showStopping(run: Run<PxcCluster>, fault?: string): Promise<RunResult> {
  const view = { ...(await run.services.hosts.pxc.observe(run.object)), wanted: 0 };
  const problems = fault ? [fault] : judge(view).problems;
  await run.setStatus(mysqlStatus(run.object, view, { state: "stopping", reason: "Stopping", problems }, new Date()));
  return { recheckMs: fault ? RECHECK_MS.error : (view.minRecheckMs ?? RECHECK_MS.stopping) };
}

function plain(finalizer: string): string {
  return finalizer.replace(/^percona\.com\//, "");
}
