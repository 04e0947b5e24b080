import { BACKUP_POINT } from "../../../shared/resources/annotations.ts";
import { backupKind } from "../../../shared/resources/operations/backup.ts";
import { pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { putManifest } from "../../support/manifests.ts";
import type { Sandbox } from "../../support/sandbox.ts";
import { TIMELINE } from "./stand-in-node.ts";

/** A cluster for the stand-in node, with an archive and ended backups. */
export async function createDatabase(box: Sandbox, name: string, backups: number) {
  const volumeSpec = { persistentVolumeClaim: { resources: { requests: { storage: "6G" } } } };
  const backup = { storages: box.storages, pitr: { enabled: true, storageName: "s3" } };
  const spec = { allowUnsafeConfigurations: true, pxc: { size: 1, image: "mariadb:10.11", volumeSpec }, backup };
  const { uid } = (await box.create(pxcClusterKind, name, spec)).metadata;
  const completed = new Date().toISOString();
  const point = { database: { ...box.id(name), uid }, timeline: TIMELINE, position: "", consistentAt: completed };
  // The look behind `Protected` reads this.
  const part = { name: "part-000000.zst", size: 1, rawSize: 1, sha256: "0".repeat(64) };
  const facts = { owner: uid, engine: "mariadb", version: "10.11.0", container: "xbstream", settings: {} } as const;
  await box.stores.s3.put(`${name}-0/${part.name}`, Buffer.alloc(part.size));
  await putManifest(box.stores.s3, `${name}-0`, { format: 1, ...point, ...facts, parts: [part] });
  for (let n = 0; n < backups; n++) {
    const annotations = n === 0 ? { [BACKUP_POINT]: JSON.stringify(point) } : undefined;
    const made = await box.create(backupKind, `${name}-${n}`, { pxcCluster: name, storageName: "s3" }, { annotations });
    const destination = `s3://${box.bucket}/${name}-${n}`;
    const status = { state: "Succeeded", completed, destination, storageName: "s3", s3: box.storages.s3.s3 };
    await box.kube.replaceStatus(backupKind, { ...made, status });
  }
}
