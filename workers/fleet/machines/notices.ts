import { LRUCache } from "lru-cache";
import { type EventNote, recordEvent } from "../../../shared/kube/events.ts";
import type { KubeObject } from "../../../shared/kube/kube-client.ts";
import type { Services } from "../../runtime/run.ts";

const MOST_REMEMBERED = 20_000;

/** Records an Event for a state that lasts over many runs. */
export type Notify = (object: KubeObject, note: EventNote & { once: string }) => Promise<void>;

/** The Event's fixed name is what keeps it single. Remembering it only spares each run a request for each Machine. */
export function notices({ kube, log }: Services): Notify {
  const told = new LRUCache<string, true>({ max: MOST_REMEMBERED });
  return async (object, note) => {
    const id = `${object.metadata.uid}/${note.once}`;
    if (told.has(id)) return;
    told.set(id, true);
    await recordEvent(kube, object, note, log);
  };
}
