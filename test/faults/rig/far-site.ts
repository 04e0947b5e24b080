import { openStore } from "../../../shared/storage/open-store.ts";
import { storageFromSpec } from "../../../shared/storage/storage-from-spec.ts";
import type { Rig } from "./rig.ts";
import type { Site } from "./site.ts";
import { startStorageProxy } from "./storage-proxy.ts";

export type FarSite = Awaited<ReturnType<typeof openFarSite>>;

/** How many backups a lane's mirror keeps. */
export const FAR_KEEP = 2;

/** A site's mirror, in the other kind of storage and behind a proxy of its own. `direct` is the site with that bucket. */
export async function openFarSite({ access }: Rig, site: Site) {
  const type = site.storage.type === "s3" ? "azure" : "s3";
  const proxy = await startStorageProxy(access[type].endpointUrl, site.namespace);
  const blockOf = (endpointUrl: string) => ({
    type,
    [type]: {
      [type === "s3" ? "bucket" : "container"]: site.namespace,
      endpointUrl,
      credentialsSecret: `${type}-credentials`,
    },
  });
  const storage = storageFromSpec(blockOf(access[type].endpointUrl), "storage");
  const store = await openStore(storage, site.readSecret);
  return {
    proxy,
    spec: { name: "far", storage: blockOf(proxy.endpointUrl), retention: { keep: FAR_KEEP } },
    direct: { ...site, storage, store },
    /** The folders that have been read to their ends. */
    proven: new Set<string>(),
    async close() {
      proxy.close();
      await store.delete((await Array.fromAsync(store.list(""))).map(({ key }) => key));
      store.close();
    },
  };
}
