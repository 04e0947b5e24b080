import { setTimeout as sleep } from "node:timers/promises";
import type { Connection } from "mysql2/promise";
import type { NewOperation } from "../../../shared/api/new-operations.ts";
import { hasEnded, operationView } from "../../../shared/api/operation-view.ts";
import type { Database } from "../../../shared/database/database.ts";
import { readDatabase } from "../../../shared/database/kinds.ts";
import { messageOf, Refusal } from "../../../shared/errors.ts";
import { type KubeClient, KubeError, type KubeObject } from "../../../shared/kube/kube-client.ts";
import { type PxcCluster, pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { podKind, statefulSetKind } from "../../../shared/resources/workloads.ts";
import { MYSQL_PORT, memberName, membersName } from "../../../workers/hosts/pxc/objects/names.ts";
import type { AgentImage } from "../../../workers/platform/kubernetes/agent-pod.ts";
import { startTrouble } from "../../../workers/platform/kubernetes/pod-state.ts";
import { isOurs } from "../../../workers/platform/kubernetes/write-object.ts";
import type { Seams } from "../../../workers/runtime/run.ts";
import { connectMysql } from "../../connect/database-connection.ts";
import { findLogin } from "../../connect/database-login.ts";
import { POLL_MS } from "../commands/run-operation.ts";
import { untilAborted } from "../processes/stop-signal.ts";
import type { Plan } from "./plan.ts";

/** What one poll found: the thing awaited, or why not yet. With `patienceMs`, that state may last only so long. */
export type WaitResult<T> = { done: T } | { waiting: string; patienceMs?: number };

/** Long enough for a registry's hiccup, or for a pod to be made again. */
export const TROUBLE_MS = 30_000;
const NO_WORKER_MS = 180_000;
const CRASH_LOOP = 3;

export interface CopyServices extends Seams {
  kube: KubeClient;
  signal: AbortSignal;
  say(message: string): void;
}

/** The throw-away cluster, as the scenario drives it. Every wait ends with the signal. */
export class Copy {
  readonly plan: Plan;
  readonly services: CopyServices;
  /** The server's version, once it has answered. */
  version?: string;
  /** The image that brings the agent into the copy's pods, once it has any. */
  agent?: AgentImage;
  /** The cluster as it was before its first write to a storage. Until then there is nothing to erase. */
  storing?: Database;

  constructor(plan: Plan, services: CopyServices) {
    this.plan = plan;
    this.services = services;
  }

  async read(): Promise<PxcCluster> {
    const cluster = await this.services.kube.get(pxcClusterKind, this.plan.id);
    if (cluster) return cluster;
    throw new Refusal("ClusterNotFound", `Someone has deleted cluster ${this.plan.id.name}.`);
  }

  async change(spec: object): Promise<void> {
    await this.services.kube.patch(pxcClusterKind, this.plan.id, { spec });
  }

  async until<T>(look: () => Promise<WaitResult<T>>): Promise<T> {
    const { signal, say } = this.services;
    for (let troubleSince: number | undefined; ; await sleep(POLL_MS)) {
      const result = await look().catch(passingFault);
      if ("done" in result) return result.done;
      const { waiting, patienceMs } = result;
      if (signal.aborted) throw new Error(`${messageOf(signal.reason)} The last word was: ${waiting}`);
      troubleSince = patienceMs === undefined ? undefined : (troubleSince ?? Date.now());
      if (troubleSince && Date.now() - troubleSince >= Number(patienceMs)) throw new Error(waiting);
      say(waiting);
    }
  }

  /** Waits until as many members serve as the spec asks for. */
  ready(): Promise<PxcCluster> {
    return this.until<PxcCluster>(async () => {
      const cluster = await this.read();
      const { status, metadata, spec } = cluster;
      await this.#readMembers();
      if (!status?.state) return { waiting: "No worker has taken the cluster up.", patienceMs: NO_WORKER_MS };
      const isCurrent = status.observedGeneration === metadata.generation && status.pxc?.ready === spec?.pxc?.size;
      if (isCurrent && status.state === "ready") return { done: cluster };
      const isStuck = status.state === "error" || (await this.#hasStuckMember(cluster));
      return {
        waiting: status.message?.join(" ") || `The cluster is ${status.state}.`,
        patienceMs: isStuck ? TROUBLE_MS : undefined,
      };
    });
  }

  /** Creates an operation and waits for its success. */
  async run({ kind, object }: NewOperation): Promise<KubeObject> {
    const { kube } = this.services;
    const { metadata } = await kube.create(kind, object);
    const ended = await this.until<KubeObject>(async () => {
      const operation = await kube.get(kind, metadata);
      if (!operation) throw new Refusal("OperationNotFound", `Someone has deleted ${kind.kind} ${metadata.name}.`);
      const view = operationView(operation);
      return hasEnded(view) ? { done: operation } : { waiting: view.message || view.state };
    });
    const { phase, message } = operationView(ended);
    if (phase === "Failed") throw new Error(message);
    return ended;
  }

  /** Runs `use` as root on one member. */
  async sql<T>(ordinal: number, use: (connection: Connection) => Promise<T>): Promise<T> {
    const { kube, hosts, signal } = this.services;
    const login = await findLogin(kube, hosts, readDatabase(await this.read()));
    const at = async (address: object): Promise<T> => {
      const connection = await connectMysql({ ...login, ...address });
      try {
        // The database's settings may turn autocommit off, or change how a literal is read.
        await connection.query("SET NAMES utf8mb4; SET autocommit = 1, sql_mode = ''");
        return await use(connection);
      } finally {
        connection.destroy();
      }
    };
    const pod = { ...this.plan.id, name: memberName(this.plan.id.name, ordinal) };
    const used = this.plan.onKubernetes ? kube.withPortForward(pod, MYSQL_PORT, at) : at({});
    // A statement may hang for as long as its server does.
    return Promise.race([used, untilAborted(signal).then(() => Promise.reject(signal.reason))]);
  }

  /** Refuses another operator's members, since their passing would say nothing of Refloat. */
  async #readMembers(): Promise<void> {
    const { namespace, name } = this.plan.id;
    const members = await this.services.kube.get(statefulSetKind, { namespace, name: membersName(name) });
    if (members && !isOurs(members)) {
      const mend = "Leave that namespace out of its WATCH_NAMESPACE.";
      throw new Refusal("LeftToPercona", `Another operator has taken the cluster in namespace ${namespace}. ${mend}`);
    }
    const installer = members?.spec.template.spec.initContainers?.[0];
    if (installer) this.agent = { name: installer.image, pullPolicy: installer.imagePullPolicy };
  }

  /** A member that waits for a node is not stuck, since an autoscaler may be adding one. */
  async #hasStuckMember(cluster: PxcCluster): Promise<boolean> {
    const { kube, hosts } = this.services;
    for (const { name, ready, crashes } of (await hosts.pxc.observe(cluster)).members) {
      if (ready) continue;
      if (crashes >= CRASH_LOOP) return true;
      if (!this.plan.onKubernetes) continue;
      const pod = await kube.get(podKind, { namespace: cluster.metadata.namespace, name });
      if (!pod || (startTrouble(pod)?.reason ?? "Unschedulable") !== "Unschedulable") return true;
    }
    return false;
  }
}

/** An API server that is away for a moment ends no wait. */
export function passingFault(error: unknown): { waiting: string; patienceMs: number } {
  if (error instanceof Refusal || (error instanceof KubeError && error.status < 409)) throw error;
  return { waiting: messageOf(error), patienceMs: 4 * TROUBLE_MS };
}
