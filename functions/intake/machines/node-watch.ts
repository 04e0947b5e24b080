import type { Logger } from "pino";
import { messageOf } from "../../../shared/errors.ts";
import type { KubeClient, ObjectName } from "../../../shared/kube/kube-client.ts";
import { type RemoteKube, remoteConnections } from "../../../shared/kube/remote/connect.ts";
import { connectWorkload, slimNode } from "../../../shared/kube/remote/workload-cluster.ts";
import type { Watch } from "../../../shared/kube/watch.ts";
import { type Node, nodeKind } from "../../../shared/resources/fleet/cluster-api.ts";

export interface NodeWatchOptions {
  kube: KubeClient;
  log: Logger;
  cluster: ObjectName;
  resyncMs: number;
  /** A Node's conditions have changed, one has come or gone, or the cluster was lost or found again. */
  onChange(): void;
}

/** Secrets are not watched, so the kubeconfig is read again: soon while it does not work, and seldom while it does. */
const REREAD_MS = { broken: 5000, working: 60_000 };

/** Follows one workload cluster's Nodes, through changes of its kubeconfig. */
export class NodeWatch {
  readonly #options: NodeWatchOptions;
  readonly #connect = remoteConnections();
  #current: { workload: RemoteKube; watch: Watch } | undefined;
  /** When the kubeconfig was last read. Infinity while it is being read. */
  #readAt = 0;
  /** The watch's problem at the last `tend`, or empty if it worked. */
  #trouble = "";
  #stopped = false;

  constructor(options: NodeWatchOptions) {
    const { namespace, name } = options.cluster;
    this.#options = { ...options, log: options.log.child({ cluster: `${namespace}/${name}` }) };
    void this.#readKubeconfig();
  }

  /** Reports a change in the watch's health. It makes no request, unless the kubeconfig is due to be read again. */
  tend(): void {
    const watch = this.#current?.watch;
    // A watch reads a 404 as an empty list. Every cluster has Nodes, so that answer is not from its API server.
    const trouble = watch?.problem() ?? (watch?.objects().length ? "" : "no Nodes");
    // The problem's text is compared, since a watch may recover and break again between two calls.
    if (trouble !== this.#trouble) this.#options.onChange();
    this.#trouble = trouble;
    if (performance.now() - this.#readAt > REREAD_MS[trouble ? "broken" : "working"]) void this.#readKubeconfig();
  }

  stop(): void {
    this.#stopped = true;
    this.#current?.watch.stop();
  }

  async #readKubeconfig(): Promise<void> {
    const { kube, log, cluster, resyncMs, onChange } = this.#options;
    this.#readAt = Number.POSITIVE_INFINITY;
    try {
      const workload = await connectWorkload(kube, cluster, this.#connect);
      if (this.#stopped || workload === this.#current?.workload) return;
      this.#current?.watch.stop();
      const onObject = (node: Node, previous?: Node): void => {
        if (!previous || JSON.stringify(previous.status) !== JSON.stringify(node.status)) onChange();
      };
      this.#current = { workload, watch: workload.watch(nodeKind, { log, resyncMs, slim: slimNode, onObject }) };
      onChange();
    } catch (error) {
      // Only logged: a worker meets the same fault, and reports it in the checks' status.
      log.debug(`Cannot watch Nodes: ${messageOf(error)}`);
    } finally {
      this.#readAt = performance.now();
    }
  }
}
