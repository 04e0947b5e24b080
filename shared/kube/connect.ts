import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { Cluster } from "@kubernetes/client-node";
// The package's index also loads clients that we never use, which slows every start.
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { messageOf, Refusal } from "../errors.ts";
import type { KubeClient } from "./kube-client.ts";
import { restClient } from "./rest-client.ts";
import { createTransport } from "./transport.ts";
import { ListWatch, type Watcher } from "./watch.ts";

export type { Watcher } from "./watch.ts";

export interface Deputy {
  /** A client of the same API server, with this token and none of our own credentials. */
  asBearer(token: string): KubeClient;
}

const MEND = "Set KUBECONFIG to a kubeconfig file with a current context.";

/** Without a path: KUBECONFIG, then ~/.kube/config, then the pod's service account. */
export function connectKube(kubeconfigPath?: string): KubeClient & Watcher & Deputy {
  return connectContext(kubeconfigPath).kube;
}

/** As connectKube, in the named context or the current one, with what that context says of itself. */
export function connectContext(
  kubeconfigPath?: string,
  context?: string,
): { kube: KubeClient & Watcher & Deputy; config: KubeConfig; server: string; namespace: string } {
  const config = loadConfig(kubeconfigPath);
  if (context && !config.getContextObject(context)) {
    const known = config.getContexts().map(({ name }) => name);
    const mend = known.length > 0 ? `Choose one of: ${known.join(", ")}.` : MEND;
    throw new Refusal("NoKubeconfig", `The kubeconfig has no context "${context}". ${mend}`);
  }
  if (context) config.setCurrentContext(context);
  const cluster = config.getCurrentCluster();
  if (!cluster) throw new Refusal("NoKubeconfig", `No Kubernetes API server is configured. ${MEND}`);
  const transport = createTransport(config, cluster);
  return {
    kube: {
      ...restClient(transport),
      watch: (kind, options) => new ListWatch(transport, kind, options),
      asBearer: (token) => bearerClient(cluster, token),
    },
    config,
    server: cluster.server,
    namespace: config.getContextObject(config.getCurrentContext())?.namespace || "default",
  };
}

function bearerClient(cluster: Cluster, token: string): KubeClient {
  // Such as `kubectl proxy`, which would answer as its own user whatever the token.
  if (!cluster.server.startsWith("https:"))
    throw new Error(`Will not send a caller's token to ${cluster.server}. Let Refloat create TokenReviews.`);
  const config = new KubeConfig();
  config.loadFromClusterAndUser(cluster, { name: "bearer", token });
  return restClient(createTransport(config, cluster));
}

function loadConfig(path: string | undefined): KubeConfig {
  const config = new KubeConfig();
  try {
    if (path) config.loadFromFile(path);
    // With nothing to go by, the library's default would be whatever listens on localhost:8080.
    else if (process.env.KUBECONFIG || existsSync(join(homedir(), ".kube", "config"))) config.loadFromDefault();
    else if (process.env.KUBERNETES_SERVICE_HOST) config.loadFromCluster();
  } catch (error) {
    // A YAML error goes on to quote the file, which holds credentials.
    const [firstLine] = messageOf(error).split("\n");
    throw new Refusal("NoKubeconfig", `Cannot read the kubeconfig: ${firstLine}. ${MEND}`);
  }
  return config;
}
