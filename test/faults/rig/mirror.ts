import { pino } from "pino";
import type { Watcher } from "../../../shared/kube/connect.ts";
import type { Kind, KubeObject, ObjectName } from "../../../shared/kube/kube-client.ts";

/** Follows the operations with one watch a kind, which shows every step and costs less than polling. */
export function startMirror(kube: Watcher, kinds: Kind[]) {
  const followers = new Map<string, (object: KubeObject) => void>();
  const keyOf = (kind: string, { namespace, name }: ObjectName) => `${kind}/${namespace}/${name}`;
  const watches = kinds.map((kind) =>
    kube.watch(kind, {
      log: pino({ level: "silent" }),
      resyncMs: 3_600_000,
      onObject: (object) => followers.get(keyOf(kind.kind, object.metadata))?.(object),
    }),
  );
  return {
    /** Returns the way to stop following. */
    follow(kind: Kind, id: ObjectName, onChange: (object: KubeObject) => void) {
      followers.set(keyOf(kind.kind, id), onChange);
      return () => followers.delete(keyOf(kind.kind, id));
    },
    /** Spares the watches their back-off, once the API server is back. */
    resync() {
      for (const watch of watches) watch.resync();
    },
    stop() {
      for (const watch of watches) watch.stop();
    },
  };
}
