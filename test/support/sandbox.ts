import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { Redis } from "ioredis";
import { inject } from "vitest";
import { stringify } from "yaml";
import { createHome, homeAt } from "../../infra/stack/home.ts";
import { type PollOptions, poll } from "../../infra/stack/poll.ts";
import { provideStorages } from "../../infra/stack/storages.ts";
import { messageOf } from "../../shared/errors.ts";
import { connectKube } from "../../shared/kube/connect.ts";
import type { Kind, KubeObject, NewObject } from "../../shared/kube/kube-client.ts";
import { secretReader } from "../../shared/kube/secrets.ts";
import type { Watch } from "../../shared/kube/watch.ts";
import { eventKind, namespaceKind } from "../../shared/resources/core.ts";
import { openStore } from "../../shared/storage/open-store.ts";
import { storageFromSpec } from "../../shared/storage/storage-from-spec.ts";
import { capturedLog } from "./captured-log.ts";
import { recentLogs } from "./recent-logs.ts";

export type Sandbox = Awaited<ReturnType<typeof startSandbox>>;

/** A home of its own, which is stopped and deleted when the test run ends. It is not created yet. */
export function newHomeFolder(name = `t${randomBytes(4).toString("hex")}`) {
  return join(inject("homes"), name);
}

/** A namespace, a bucket, a container, a Redis database and a home on the shared servers. No Refloat process runs. */
export async function startSandbox() {
  const servers = inject("servers");
  const namespace = `t${randomBytes(4).toString("hex")}`;
  const bucket = namespace;
  const home = homeAt(newHomeFolder(namespace));
  createHome(home);
  const kube = connectKube(servers.kubeconfig);
  await kube.create(namespaceKind, { metadata: { name: namespace } });
  await provideStorages(kube, servers, namespace, bucket);

  const turn = await withRedis(servers.redisUrl, (redis) => redis.incr("sandboxes"));
  const redisUrl = `${servers.redisUrl}/${(turn % 255) + 1}`;
  const emptyRedis = () => withRedis(redisUrl, (redis) => redis.flushdb());

  const { endpointUrl, region } = servers.s3;
  const storages = {
    s3: { type: "s3", s3: { bucket, region, endpointUrl, credentialsSecret: "s3-credentials" } },
    azure: {
      type: "azure",
      azure: { container: bucket, endpointUrl: servers.azure.endpointUrl, credentialsSecret: "azure-credentials" },
    },
  } as const;
  const readSecret = secretReader(kube, namespace);
  const stores = {
    s3: await openStore(storageFromSpec(storages.s3, "s3"), readSecret),
    azure: await openStore(storageFromSpec(storages.azure, "azure"), readSecret),
  };

  const id = (name: string) => ({ namespace, name });

  async function get<T extends KubeObject>(kind: Kind<T>, name: string) {
    const object = await kube.get(kind, id(name));
    if (!object) throw new Error(`${kind.kind} ${name} does not exist.`);
    return object;
  }

  /** An object's Events, oldest first. */
  async function events(kind: Kind, name: string) {
    const fieldSelector = `involvedObject.kind=${kind.kind},involvedObject.name=${name}`;
    const found = await kube.list(eventKind, { namespace, fieldSelector });
    return found.sort((a, b) => Number(a.metadata.resourceVersion) - Number(b.metadata.resourceVersion));
  }

  /** An object's status and Events, and the ends of the latest logs, for a failure's message. */
  async function explain(kind: Kind, name: string) {
    const object = await kube.get(kind, id(name));
    const notes = (await events(kind, name)).map(({ type, reason, message }) => `${type} ${reason}: ${message}`);
    const facts = object && { annotations: object.metadata.annotations, status: object.status, events: notes };
    return `${stringify({ [`${kind.kind}/${name}`]: facts ?? "does not exist" })}\n${recentLogs(home.root)}`;
  }

  /** Returns the object once `condition` holds. A condition that throws, as `expect` does, is tried again. */
  async function waitFor<T extends KubeObject>(
    kind: Kind<T>,
    name: string,
    condition: (object: T) => unknown,
    options?: PollOptions,
  ) {
    // Asking for the object at every attempt would keep the API server busier than Refloat does.
    let watch: Watch | undefined;
    const attempt = async () => {
      const watched = watch?.problem() ? undefined : (watch?.objects()[0] as T | undefined);
      const fieldSelector = `metadata.name=${name}`;
      watch ??= kube.watch(kind, {
        namespace,
        fieldSelector,
        log: capturedLog().log,
        onObject() {},
        resyncMs: 600_000,
      });
      const object = watched ?? (await get(kind, name));
      return (await condition(object)) ? { object } : undefined;
    };
    try {
      return (await poll(`${kind.kind} ${name} to meet ${condition}`, attempt, options)).object;
    } catch (error) {
      throw new Error(`${messageOf(error)}\n${await explain(kind, name)}`);
    } finally {
      watch?.stop();
    }
  }

  return {
    servers,
    kube,
    namespace,
    /** The name of both the bucket and the container. */
    bucket,
    /** The folder that serves as REFLOAT_HOME. */
    home: home.root,
    redisUrl,
    /** Percona's storage blocks for the bucket and the container. */
    storages,
    stores,
    readSecret,
    id,
    get,
    events,
    explain,
    waitFor,
    emptyRedis,
    create<T extends KubeObject>(
      kind: Kind<T>,
      name: string,
      spec: object,
      metadata: Partial<NewObject["metadata"]> = {},
    ) {
      return kube.create(kind, { metadata: { ...metadata, ...id(name) }, spec });
    },
    patch: <T extends KubeObject>(kind: Kind<T>, name: string, patch: object) => kube.patch(kind, id(name), patch),
    async stop() {
      await emptyRedis();
      for (const store of Object.values(stores)) {
        const keys = [];
        for await (const { key } of store.list("")) keys.push(key);
        await store.delete(keys);
        store.close();
      }
    },
  };
}

async function withRedis<T>(url: string, use: (redis: Redis) => Promise<T>) {
  const redis = new Redis(url);
  try {
    return await use(redis);
  } finally {
    redis.disconnect();
  }
}
