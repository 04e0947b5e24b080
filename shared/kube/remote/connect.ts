import { createHash } from "node:crypto";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { LRUCache } from "lru-cache";
import type { Kind, KubeClient, KubeObject } from "../kube-client.ts";
import { listPages, restClient } from "../rest-client.ts";
import { createTransport } from "../transport.ts";
import { ListWatch, type Watcher } from "../watch.ts";
import { readKubeconfig } from "./kubeconfig.ts";

/** Another cluster's API server. Every call has the same time limit as those to our own. */
export interface RemoteKube extends KubeClient, Watcher {
  /** Page by page. Unlike `list` it throws on a 404, which a load balancer in front of the server may also answer. */
  pages<T extends KubeObject>(kind: Kind<T>): AsyncIterable<{ items: T[] }>;
}

export type ConnectRemote = (kubeconfigText: string, source: string) => RemoteKube;

const MOST_REMEMBERED = 500;

/** For a kubeconfig out of a Secret. `source` names its place in a refusal, such as `Secret "prod-kubeconfig"`. */
export function connectRemote(kubeconfigText: string, source: string): RemoteKube {
  const { cluster, user } = readKubeconfig(kubeconfigText, source);
  const config = new KubeConfig();
  config.loadFromClusterAndUser(cluster, user);
  const transport = createTransport(config, cluster);
  return {
    ...restClient(transport),
    watch: (kind, options) => new ListWatch(transport, kind, options),
    pages: (kind) => listPages(transport, kind, {}),
  };
}

/** As connectRemote, with one client for each text, so that one run after another uses the same connections. */
export function remoteConnections(): ConnectRemote {
  const clients = new LRUCache<string, RemoteKube>({ max: MOST_REMEMBERED });
  return (kubeconfigText, source) => {
    const id = createHash("sha256").update(kubeconfigText).digest("hex");
    const client = clients.get(id) ?? connectRemote(kubeconfigText, source);
    clients.set(id, client);
    return client;
  };
}
