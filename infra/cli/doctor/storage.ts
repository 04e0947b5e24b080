import { randomUUID } from "node:crypto";
import type { ReadSecret } from "../../../shared/kube/secret-ref.ts";
import { deleteMarker } from "../../../shared/repository/deletion/delete.ts";
import type { Storage } from "../../../shared/storage/object-store.ts";
import { withStore } from "../../../shared/storage/open-store.ts";
import { type Finding, failed, ok } from "./check.ts";

/** Does with one small object all that a backup and its deletion do. */
export function tryStorage(storage: Storage, readSecret: ReadSecret): Promise<Finding> {
  return withStore(storage, readSecret, { impatient: true }, async (store) => {
    const key = `refloat-doctor-${randomUUID()}`;
    const isListed = async (): Promise<boolean> => {
      for await (const _ of store.list(key)) return true;
      return false;
    };
    const mend = "Refloat needs a storage that shows each write and deletion at once. Remove any cache in front of it.";
    await store.put(key, Buffer.from(key), { createOnly: true });
    try {
      if ((await store.get(key)).toString() !== key) return failed(`${store.url(key)} read back changed. ${mend}`);
      if (!(await isListed())) return failed(`${store.url(key)} was written, but is not listed. ${mend}`);
    } finally {
      await deleteMarker(store, key);
    }
    if (await isListed()) return failed(`${store.url(key)} was deleted, but is still listed. ${mend}`);
    return ok(`Wrote, read, listed and deleted an object in ${store.url()}.`);
  });
}
