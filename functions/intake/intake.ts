import type { Logger } from "pino";
import type { KubeClient, KubeObject } from "../../shared/kube/kube-client.ts";
import type { Watcher } from "../../shared/kube/watch.ts";
import type { Settings } from "../../shared/settings.ts";
import type { Mirror } from "../api/fleet.ts";

export interface IntakeOptions {
  settings: Settings;
  log: Logger;
  kube: KubeClient & Watcher;
  /** Queues the keys that an object wakes. */
  onObject(object: KubeObject, previous?: KubeObject, isNew?: boolean): void;
}

/** How a replica learns of the API server's objects. Every replica can read them; only the leader queues them all. */
export interface Intake {
  mirror: Mirror;
  setLeading(leading: boolean): void;
  /** Has the leader queue every object again. */
  resync(): void;
  problems(): (string | undefined)[];
  stop(): void;
}

/** The served namespaces, as a list's or a watch's scope. */
export function scopesOf({ namespaces }: Settings): (string | undefined)[] {
  return namespaces.length > 0 ? namespaces : [undefined];
}
