import { Refusal } from "../errors.ts";
import { ALLOW_UNENCRYPTED } from "../resources/annotations.ts";
import type { ObjectStore } from "../storage/object-store.ts";

/* Anyone who can write to a bucket can forge plain data with good checksums, so readers call these on plain data. */

export const NOT_ENCRYPTED = "NotEncrypted";

/** A store that encrypts new data is opened only on backups that it has stored itself. */
export function refusePlainBackup(store: ObjectStore, folder: string): void {
  const { encrypts, required } = store.keys ?? {};
  if (encrypts || required?.folders.some((one) => `${folder}/`.startsWith(`${one}/`)))
    throw notEncrypted(store.url(folder));
}

/** `to` is how far the segment reaches on its timeline. */
export function refusePlainSegment(store: ObjectStore, key: string, timeline: string, to: number): void {
  const plainUntil = store.keys?.required?.timelines[timeline];
  if (plainUntil !== undefined && to > plainUntil) throw notEncrypted(store.url(key));
}

function notEncrypted(url: string): Refusal {
  return new Refusal(
    NOT_ENCRYPTED,
    `${url} is not encrypted, though its database was when it was stored, so someone may have replaced it. Put the original back, or use another backup. If you know it to be genuine, annotate the restore with ${ALLOW_UNENCRYPTED}=true.`,
  );
}
