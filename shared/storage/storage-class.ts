import type { Storage } from "./object-store.ts";

/** Classes whose objects must be brought back, for minutes or hours, before they can be read. */
const OFFLINE = { s3: /^(GLACIER|DEEP_ARCHIVE)$/i, azure: /^Archive$/i };

/** For a copy that Refloat reads back or goes back to by itself. It takes the service's default in place of such a class. */
export function readableAtOnce(storage: Storage): Storage {
  if (storage.type === "filesystem" || !OFFLINE[storage.type].test(storage.storageClass ?? "")) return storage;
  return { ...storage, storageClass: undefined };
}
