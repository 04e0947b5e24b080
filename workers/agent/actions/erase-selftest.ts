import { deleteObjects } from "../../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../../shared/repository/deletion/proof.ts";
import { isSelftestName } from "../../../shared/resources/selftest-name.ts";
import type { Storage } from "../../../shared/storage/object-store.ts";
import type { AgentContext } from "../protocol/protocol.ts";
import { withTaskStore } from "../task-store.ts";

/** Empties a selftest's folder, and no other. A task does it, since the command line may not reach the bucket. */
export async function eraseSelftest(
  { storage }: { storage: Storage },
  context: AgentContext,
): Promise<{ deleted: number }> {
  const proof = DeletionProof.worthless(!isSelftestName(storage.prefix.split("/").at(-1) ?? ""));
  return withTaskStore(storage, context, async (store) => {
    const keys: string[] = [];
    for await (const { key } of store.list("")) keys.push(key);
    await deleteObjects(store, keys, proof);
    await store.abortUploads("");
    return { deleted: keys.length };
  });
}
