import type { ObjectStore, Storage } from "../../shared/storage/object-store.ts";
import { withStore } from "../../shared/storage/open-store.ts";
import type { AgentContext } from "./protocol/protocol.ts";

/** Opens a storage with the task's secrets and, for a claim, the folder that it is mounted on. */
export function withTaskStore<T>(
  storage: Storage,
  context: AgentContext,
  use: (store: ObjectStore) => Promise<T>,
): Promise<T> {
  const claimDir = storage.type === "filesystem" ? context.setting("claimDir") : undefined;
  return withStore(storage, context.readSecret, { claimDir, sites: context.sites }, use);
}
