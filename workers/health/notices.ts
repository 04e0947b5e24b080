import { type EventNote, recordEvent } from "../../shared/kube/events.ts";
import type { KubeObject } from "../../shared/kube/kube-client.ts";
import type { Services } from "../workflow/run.ts";

const MOST_REMEMBERED = 20_000;

/** Records an Event for a state that lasts over many runs. */
export type Notify = (object: KubeObject, note: EventNote & { once: string }) => Promise<void>;

/** The Event's fixed name is what keeps it single. Remembering it only spares each run a request for each Machine. */
export function notices({ kube, log }: Services): Notify {
  const told = new Set<string>();
  return async (object, note) => {
    const id = `${object.metadata.uid}/${note.once}`;
    if (told.has(id)) return;
    told.add(id);
    if (told.size > MOST_REMEMBERED) told.delete(told.values().next().value as string);
    await recordEvent(kube, object, note, log);
  };
}
