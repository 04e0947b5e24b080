import { dirname } from "node:path";
import { BlobServiceClient } from "@azure/storage-blob";
import { azureConnectionString, provideStorages } from "../../../infra/stack/storages.ts";
import type { Family } from "../../../shared/database/database.ts";
import type { Kind, KubeObject, NewObject } from "../../../shared/kube/kube-client.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import { namespaceKind, secretKind } from "../../../shared/resources/core.ts";
import { openStore } from "../../../shared/storage/open-store.ts";
import { storageFromSpec } from "../../../shared/storage/storage-from-spec.ts";
import { processFolder, volumeFolder } from "../../../workers/platform/local/layout.ts";
import { readState } from "../../../workers/platform/local/process-folder.ts";
import { runningAgents } from "../../support/agents.ts";
import { mountDisk } from "../../support/disk.ts";
import { newAzureCredentials, newS3Credentials } from "./credentials.ts";
import type { Rig } from "./rig.ts";
import { openS3Uploads } from "./s3-uploads.ts";
import { startStorageProxy } from "./storage-proxy.ts";

export type Site = Awaited<ReturnType<typeof openSite>>;

export const DATABASE = "db";
const REVOKED = { s3: "InvalidAccessKeyId", azure: "AuthenticationFailed" };

/** One database's own namespace, bucket and disk. Refloat reaches the bucket through a proxy, and the checks directly. */
export async function openSite(rig: Rig, namespace: string, engine: Family, type: StorageName) {
  const { kube, access, home } = rig;
  const id = (name: string) => ({ namespace, name });
  await kube.create(namespaceKind, { metadata: { name: namespace } });
  await provideStorages(kube, access, namespace, namespace);
  const proxy = await startStorageProxy(access[type].endpointUrl, namespace);
  const blockOf = (endpointUrl: string, credentialsSecret: string) => ({
    type,
    [type]: { [type === "s3" ? "bucket" : "container"]: namespace, endpointUrl, credentialsSecret },
  });
  const storage = storageFromSpec(blockOf(access[type].endpointUrl, `${type}-credentials`), "storage");
  const readSecret = secretReader(kube, namespace);
  const store = await openStore(storage, readSecret);
  const first = await kube.get(secretKind, id(`${type}-credentials`));
  await kube.apply(secretKind, { metadata: id("rotated"), data: first?.data });
  let validMark = "";
  proxy.rules.add(({ authorization }) =>
    authorization.includes(validMark) ? undefined : { type: "answer", status: 403, code: REVOKED[type] },
  );

  const volume = volumeFolder(home.root, engine, id(DATABASE));
  const disk = await mountDisk(volume);

  return {
    namespace,
    engine,
    id,
    proxy,
    /** What objects name. */
    block: blockOf(proxy.endpointUrl, "rotated"),
    storage,
    readSecret,
    store,
    volume,
    create: <T extends KubeObject>(kind: Kind<T>, name: string, spec: object, metadata: object = {}) =>
      kube.create(kind, { metadata: { ...metadata, ...id(name) }, spec } as NewObject),
    serverPid: () => readState(processFolder(home.root, engine, id(DATABASE)))?.child?.pid,
    /** Those of one action, or else all but the long-lived ones. */
    agents: (action?: string) => runningAgents(dirname(dirname(volume)), action),

    async keys(prefix = "") {
      const keys = [];
      for await (const { key } of store.list(prefix)) keys.push(key);
      return keys;
    },

    async openUploads() {
      if (type === "s3") return openS3Uploads(access.s3, namespace);
      const service = BlobServiceClient.fromConnectionString(azureConnectionString(access.azure));
      const container = service.getContainerClient(namespace);
      const list = (includeUncommitedBlobs: boolean) =>
        Array.fromAsync(container.listBlobsFlat({ includeUncommitedBlobs }));
      // A blob without committed blocks is empty, but so is a marker.
      const empty = (await list(true)).filter(({ properties }) => !properties.contentLength).map(({ name }) => name);
      const committed = new Set((await list(false)).map(({ name }) => name));
      return empty.filter((name) => !committed.has(name));
    },

    /** Puts new credentials in the Secret. Neither server can revoke the old ones, so the proxy does. */
    async rotateCredentials() {
      const fresh = type === "s3" ? await newS3Credentials(access.s3) : newAzureCredentials(access.azure, namespace);
      await kube.patch(secretKind, id("rotated"), { stringData: fresh.entries });
      validMark = fresh.mark;
    },

    disk,

    async close() {
      proxy.close();
      await store.delete(await this.keys());
      store.close();
      await disk.unmount();
    },
  };
}

export type StorageName = "s3" | "azure";
