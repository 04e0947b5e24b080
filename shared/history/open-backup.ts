import { readingKeys } from "../database/encryption.ts";
import { locateBackup } from "../database/locate.ts";
import type { KubeClient } from "../kube/kube-client.ts";
import { secretReader } from "../kube/secrets.ts";
import type { PxcBackup } from "../resources/pxc-backup.ts";
import type { PxcCluster } from "../resources/pxc-cluster.ts";
import type { ObjectStore } from "../storage/object-store.ts";
import { withStore } from "../storage/open-store.ts";

/** Opens a backup's storage with the keys that may read it. */
export async function withStoredBackup<T>(
  kube: KubeClient,
  cluster: PxcCluster,
  backup: PxcBackup,
  use: (store: ObjectStore, folder: string) => Promise<T>,
): Promise<T> {
  const { storage, folder } = locateBackup(backup.status ?? {}, cluster, `${backup.metadata.name}'s status`);
  const keys = await readingKeys(kube, [backup, cluster]);
  const readSecret = secretReader(kube, cluster.metadata.namespace);
  return withStore({ ...storage, ...keys }, readSecret, { impatient: true }, (store) => use(store, folder));
}
