import type { Kind, KubeClient } from "../../kube/kube-client.ts";
import { OWN_VERSION } from "../../resources/fields.ts";
import type { Backup } from "../../resources/operations/backup.ts";
import { naming } from "../../resources/operations/database-fields.ts";
import type { Drill } from "../../resources/operations/drill.ts";
import { isOf, targeting } from "../../resources/operations/operation-kinds.ts";
import type { Restore } from "../../resources/operations/restore.ts";
import type { DatabaseRef } from "../kinds.ts";

/** One database's objects of these kinds, in any state. */
export async function listOperations<T extends Backup | Restore | Drill>(
  kube: KubeClient,
  kinds: readonly Kind<T>[],
  database: DatabaseRef,
): Promise<T[]> {
  const byTarget = "targetRef" in targeting(database);
  const listed = kinds.filter(({ apiVersion }) => !byTarget || apiVersion === OWN_VERSION);
  const lists = await Promise.all(listed.map((kind) => kube.list(kind, naming(database, byTarget ? "target" : "pxc"))));
  return lists.flat().filter((operation) => isOf(operation, database));
}
