import { Refusal } from "../errors.ts";
import type { ObjectStore } from "../storage/object-store.ts";
import type { Part } from "./manifest-schema.ts";
import { checkPartsPresent } from "./parts.ts";

/** Call before a manifest is written: a copy may take hours, and others can delete from the bucket meanwhile. */
export async function confirmParts(store: ObjectStore, folder: string, parts: readonly Part[]): Promise<void> {
  try {
    await checkPartsPresent(store, folder, parts);
  } catch (error) {
    if (!(error instanceof Refusal && error.reason.startsWith("Part"))) throw error;
    // Not a Refusal, since another attempt copies everything again.
    throw new Error(
      `A part in ${store.url(folder)} was deleted or replaced before the copy was whole. Check who else writes there, and the bucket's lifecycle rules.`,
    );
  }
}
