import type { Logger } from "pino";
import type { KubeClient, KubeObject, ObjectName } from "../../../shared/kube/kube-client.ts";
import type { Watch, Watcher } from "../../../shared/kube/watch.ts";
import type { Wake } from "../../../shared/queue/work-key.ts";
import {
  CLUSTER_API_KINDS,
  CLUSTER_NAME_LABEL,
  capiClusterKind,
  type HealthCheck,
  type Machine,
} from "../../../shared/resources/fleet/cluster-api.ts";
import type { Settings } from "../../../shared/settings.ts";
import { scopesOf } from "../intake.ts";
import type { KeySender } from "../key-sender.ts";
import { NodeWatch } from "./node-watch.ts";

export interface HealthWatchOptions {
  settings: Settings;
  log: Logger;
  kube: KubeClient & Watcher;
  sender: Pick<KeySender, "send" | "resync">;
}

/** How often the watches on Nodes are brought in line with the checks, and looked after. */
const TEND_MS = 1000;

/** On the leader, wakes a Cluster's key for each change to its checks, its Machines, itself or its Nodes. */
export class HealthWatch {
  readonly #options: HealthWatchOptions;
  readonly #nodeWatches = new Map<string, NodeWatch>();
  #checks: Watch[] = [];
  #others: Watch[] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(options: HealthWatchOptions) {
    this.#options = options;
  }

  setLeading(leading: boolean): void {
    clearInterval(this.#timer);
    for (const watch of [...this.#checks, ...this.#others, ...this.#nodeWatches.values()]) watch.stop();
    this.#nodeWatches.clear();
    const { settings, log, kube, sender } = this.#options;
    const kinds = CLUSTER_API_KINDS[settings.clusterApiVersion];
    const scopes = leading && settings.enabledKinds.includes(kinds.check.kind) ? scopesOf(settings) : [];
    const common = (namespace: string | undefined) => ({ log, namespace, resyncMs: settings.resyncSeconds * 1000 });
    const wakeChecked = (object: KubeObject, name: string | undefined): void => {
      const id = { namespace: object.metadata.namespace, name: name ?? "" };
      if (this.#nodeWatches.has(textOf(id))) sender.send(wakeOf(id));
    };

    this.#checks = scopes.map((namespace) =>
      kube.watch(kinds.check, {
        ...common(namespace),
        onObject: (check, previous) => {
          this.#follow(namedBy(check));
          // A check is listed by its label, which its first run sets.
          const name = check.metadata.labels?.[CLUSTER_NAME_LABEL];
          const wake = wakeOf({ ...namedBy(check), ...(name !== undefined && { name }) });
          if (previous === check) sender.resync(wake);
          // A change of status alone was written by the health workflow itself, and needs no run.
          else if (!previous || requestOf(previous) !== requestOf(check)) sender.send(wake);
        },
      }),
    );
    this.#others = scopes.flatMap((namespace) => [
      kube.watch(kinds.cluster, {
        ...common(namespace),
        onObject: (cluster, previous) => previous !== cluster && wakeChecked(cluster, cluster.metadata.name),
      }),
      kube.watch(kinds.machine, {
        ...common(namespace),
        slim: slimMachine,
        onObject(machine, previous) {
          if (previous && essenceOf(previous) === essenceOf(machine)) return;
          for (const one of [machine, previous ?? machine]) wakeChecked(one, one.metadata.labels?.[CLUSTER_NAME_LABEL]);
        },
      }),
    ]);
    if (scopes.length > 0) this.#timer = setInterval(() => this.#tend(), TEND_MS);
  }

  /** Queues every checked cluster again. */
  resync(): void {
    for (const watch of this.#checks) watch.resync();
  }

  /** A workload cluster's problems are its checks' to report: they do not make this process unready. */
  problems(): (string | undefined)[] {
    return [...this.#checks, ...this.#others].map((watch) => watch.problem());
  }

  #follow(cluster: ObjectName): void {
    if (this.#nodeWatches.has(textOf(cluster))) return;
    const { kube, log, sender, settings } = this.#options;
    const onChange = (): void => sender.send(wakeOf(cluster));
    const watch = new NodeWatch({ kube, log, cluster, resyncMs: settings.resyncSeconds * 1000, onChange });
    this.#nodeWatches.set(textOf(cluster), watch);
  }

  #tend(): void {
    const checks = this.#checks.flatMap((watch) => watch.objects() as HealthCheck[]);
    const checked = new Set(checks.map((check) => textOf(namedBy(check))));
    for (const [id, watch] of this.#nodeWatches) {
      if (checked.has(id)) {
        watch.tend();
        continue;
      }
      watch.stop();
      this.#nodeWatches.delete(id);
    }
  }
}

function namedBy({ metadata, spec }: HealthCheck): ObjectName {
  return { namespace: metadata.namespace, name: spec?.clusterName ?? "" };
}

function requestOf({ metadata }: HealthCheck): string {
  return JSON.stringify([metadata.generation, metadata.labels, metadata.annotations, metadata.ownerReferences]);
}

function textOf({ namespace, name }: ObjectName): string {
  return `${namespace}/${name}`;
}

function wakeOf(cluster: ObjectName): Wake {
  return { queue: "health", key: { kind: capiClusterKind.kind, ...cluster } };
}

function slimMachine({ apiVersion, kind, metadata, status }: Machine): Machine {
  const { nodeRef, failureReason, failureMessage, conditions } = status ?? {};
  return { apiVersion, kind, metadata, status: { nodeRef, failureReason, failureMessage, conditions } };
}

function essenceOf({ metadata: { labels, annotations, deletionTimestamp }, status }: Machine): string {
  return JSON.stringify([labels, annotations, deletionTimestamp, status]);
}
