import type { KubeClient, ObjectName } from "../../kube/kube-client.ts";
import { naming } from "../../resources/operations/database-fields.ts";
import { RESTORE_KINDS, type Restore } from "../../resources/operations/restore.ts";

/** The restores into one database, of both kinds and in any state. */
export async function listRestores(kube: KubeClient, database: ObjectName): Promise<Restore[]> {
  const lists = await Promise.all(RESTORE_KINDS.map((kind) => kube.list(kind, naming(database, "mysql"))));
  return lists.flat().filter(({ spec }) => spec?.pxcCluster === database.name);
}
