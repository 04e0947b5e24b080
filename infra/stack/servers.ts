import { join } from "node:path";
import { findCondition } from "../../shared/kube/conditions.ts";
import { connectKube } from "../../shared/kube/connect.ts";
import type { KubeClient } from "../../shared/kube/kube-client.ts";
import { namespaceKind } from "../../shared/resources/core.ts";
import { crdKind, customResourceDefinitions } from "../../shared/resources/crds.ts";
import type { InstallOptions } from "../programs/install.ts";
import { type Home, writePrivateFile } from "./home.ts";
import { type KeptProcess, keepRunning } from "./kept-process.ts";
import { poll } from "./poll.ts";
import { isListening } from "./ports.ts";
import { writeServerFiles } from "./server-files.ts";
import { azurite, etcd, kubeApiserver, minio, SERVER_GRACE_MS, type ServerSpec, valkey } from "./server-specs.ts";
import { accessTo, httpUrl, type ServerAccess, type ServerState } from "./server-state.ts";

export interface Servers {
  access: ServerAccess;
  stop(): Promise<void>;
}

export interface ServerOptions extends InstallOptions {
  home: Home;
  serversBin: string;
  bundleDir: string;
  state: ServerState;
}

/** Starts etcd, kube-apiserver, Valkey, MinIO and Azurite, and waits until they answer. A failure leaves none. */
export async function startServers(options: ServerOptions): Promise<Servers> {
  const { home, serversBin, bundleDir, state, say, signal } = options;
  await writeServerFiles(home, serversBin, state);
  const access = accessTo(home, state);
  writePrivateFile(join(home.servers, "access.json"), JSON.stringify(access, null, 2));
  const kube = connectKube(access.kubeconfig);
  const setting = { folder: home.servers, serversBin, bundleDir, state };
  const running = new Map<string, KeptProcess>();

  const start = (spec: ServerSpec, answers: () => Promise<unknown> = () => isListening(spec.port)): Promise<void> => {
    const server = keepRunning(home, spec, say);
    running.set(spec.name, server);
    return server.ready(answers, AbortSignal.any([failed.signal, ...(signal ? [signal] : [])]));
  };
  const stop = async (): Promise<void> => {
    await Promise.all([...running].map(([name, server]) => server.stop(SERVER_GRACE_MS[name])));
  };

  const failed = new AbortController();
  try {
    signal?.throwIfAborted();
    await Promise.all([
      start(etcd(setting)),
      start(kubeApiserver(setting), () => kube.get(namespaceKind, { namespace: "", name: "default" })),
      start(valkey(setting)),
      start(minio(setting), async () => (await fetch(`${httpUrl(state.ports.s3)}/minio/health/cluster`)).ok),
      start(azurite(setting)),
    ]);
  } catch (error) {
    failed.abort(error);
    await stop();
    throw error;
  }
  return { access, stop };
}

/** Returns once the API server serves every kind, and the opt-in ones that are named. */
export async function applyCrds(
  kube: KubeClient,
  signal?: AbortSignal,
  enabledKinds: readonly string[] = [],
): Promise<void> {
  await Promise.all(
    [undefined, ...enabledKinds].flatMap(customResourceDefinitions).map(async (crd) => {
      const { name } = crd.metadata;
      await poll(`the API server to take ${name}`, () => kube.apply(crdKind, crd), { signal, timeoutMs: 60_000 });
      const isEstablished = async (): Promise<boolean> => {
        const { status } = (await kube.get(crdKind, { namespace: "", name })) ?? {};
        return findCondition(status?.conditions, "Established")?.status === "True";
      };
      await poll(`the API server to serve ${name}`, isEstablished, { signal });
    }),
  );
}
