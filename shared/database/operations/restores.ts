import type { KubeClient } from "../../kube/kube-client.ts";
import { RESTORE_KINDS, type Restore } from "../../resources/operations/restore.ts";
import type { DatabaseRef } from "../kinds.ts";
import { listOperations } from "./list.ts";

/** The restores into one database, of both kinds and in any state. */
export function listRestores(kube: KubeClient, database: DatabaseRef): Promise<Restore[]> {
  return listOperations(kube, RESTORE_KINDS, database);
}
