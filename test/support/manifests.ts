import { withChecksum } from "../../shared/repository/checked-record.ts";
import { manifestKey } from "../../shared/repository/manifest.ts";
import type { Manifest } from "../../shared/repository/manifest-schema.ts";
import type { ObjectStore } from "../../shared/storage/object-store.ts";

/** Stores a manifest as it is given, in any format: one that is made up, or edited. */
export function putManifest(store: ObjectStore, folder: string, manifest: Manifest) {
  return store.put(manifestKey(folder), Buffer.from(JSON.stringify(withChecksum(manifest), null, 2)));
}
