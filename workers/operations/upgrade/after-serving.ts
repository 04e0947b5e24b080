import { Refusal } from "../../../shared/errors.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import { isConflict } from "../../../shared/kube/kube-client.ts";
import type { Reconcile, RunResult } from "../../../shared/queue/work-key.ts";
import { UPGRADE_KINDS } from "../../../shared/resources/operations/upgrade.ts";
import { postgresHostOf } from "../../hosts/postgres-host-of.ts";
import { databaseHolder } from "../../runtime/database-lease.ts";
import { inOneNamespace } from "../../runtime/one-namespace.ts";
import { ProgressRecord } from "../../runtime/progress-record.ts";
import type { Services } from "../../runtime/run.ts";
import { fail, OperationRun, type Outcome, wait } from "../../runtime/step.ts";
import { databaseOf, findDatabase, plannedHost, primaryMember } from "./database.ts";
import { type UpgradeRun, upgradeNotes } from "./notes.ts";
import { replaceData } from "./steps/replicas.ts";
import { probe } from "./steps/start-server.ts";

const UNSERVED_RECHECK_MS = 10_000;

/**
 * An upgrade that found its database shut down ends before the new version has served, and replicas keep their
 * data until it has. This follows such an upgrade, and deals with them once its user has started the database.
 */
export function thenReplicas(upgrade: (services: Services) => Reconcile): (services: Services) => Reconcile {
  return (services) => {
    const reconcile = upgrade(services);
    return async (key) => {
      const result = await reconcile(key);
      const kind = UPGRADE_KINDS.find((candidate) => candidate.kind === key.kind);
      const object = result.recheckMs === undefined && kind ? await services.kube.get(kind, key) : undefined;
      if (!kind || !object) return result;
      try {
        const kube = inOneNamespace(services.kube, key.namespace);
        const record = await ProgressRecord.open(kube, object);
        const progress = record.progressOf(object);
        if (!progress || !postgresHostOf(services).pods) return result;
        const definition = { kind, queue: "upgrade", notes: upgradeNotes } as const;
        return await follow(new OperationRun({ ...services, kube }, definition, object, { record, progress }));
      } catch (error) {
        if (isConflict(error)) return { recheckMs: 0 };
        throw error;
      }
    };
  };
}

async function follow(run: UpgradeRun): Promise<RunResult> {
  const { object, notes, services } = run;
  const succeeded = findCondition(object.status?.conditions, "Succeeded")?.status === "True";
  const due = succeeded && notes.tally && notes.plan?.pods && !notes.plan.online && !notes.replicasSettled;
  if (!due || object.metadata.deletionTimestamp) return {};
  const outcome = await settleReplicas(run).catch((error) => {
    if (error instanceof Refusal) return fail(error.reason, error.message);
    throw error;
  });
  if (outcome.next === "wait") {
    return { recheckMs: outcome.recheckMs, idle: outcome.reason === "NotServedYet" && plannedHost(run).watched };
  }
  if (outcome.next === "fail" && outcome.reason === "OtherDatabase") {
    // Its user may yet start the primary on the right folder, so it is asked again.
    const message = `${outcome.message} The replicas keep their data meanwhile.`;
    await run.event({ type: "Warning", reason: outcome.reason, message, once: "other-database" });
    await services.platform.tasks.removeAll(object.metadata.namespace, object.metadata.uid);
    return { recheckMs: UNSERVED_RECHECK_MS };
  }
  if (outcome.next === "fail") await run.event({ type: "Warning", reason: outcome.reason, message: outcome.message });
  await run.note({ replicasSettled: true });
  await services.platform.tasks.removeAll(object.metadata.namespace, object.metadata.uid);
  return {};
}

async function settleReplicas(run: UpgradeRun): Promise<Outcome> {
  const host = plannedHost(run);
  const { from, to, pods } = run.noted("plan");
  const database = await findDatabase(run);
  // The database was deleted, or a later upgrade or undo has taken over.
  if (database?.dataVersion !== to) return { next: "continue" };
  const serving = database.version === to && !database.paused && (await primaryMember(run, database))?.ready;
  if (!serving || (await databaseHolder(run.services.kube, database.metadata.namespace, databaseOf(run)))) {
    return wait("NotServedYet", `PostgreSQL ${to} has not served yet.`, UNSERVED_RECHECK_MS);
  }
  // Where only their pods show the replicas, there were none to count when the upgrade began.
  const replicas = (host.managesReplicas ? pods : await host.pods?.instances(database))?.replicas;
  if (!replicas?.length) {
    // A user may start the groups of replicas only after a look at the primary.
    const expected = Object.keys(database.sizes ?? {}).length > 1;
    return expected ? wait("NotServedYet", "No replica has a pod yet.", UNSERVED_RECHECK_MS) : { next: "continue" };
  }
  const probed = await probe(run, to);
  if (probed.next !== "continue") return probed;
  const outcome = await replaceData(run, replicas, { from, to });
  if (outcome.next !== "continue") return outcome;
  for (const replica of replicas) await host.pods?.retryStart?.(database, replica);
  const message = `PostgreSQL ${to} has served, so the replicas' PostgreSQL ${from} data is gone: ${replicas.join(", ")}.`;
  await run.event({ type: "Normal", reason: "ReplicasReplaced", message, once: "replicas" });
  return outcome;
}
