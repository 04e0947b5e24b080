import { setTimeout as sleep } from "node:timers/promises";
import { selectorFor } from "../../shared/api/database-view.ts";
import type { Kind, KubeObject } from "../../shared/kube/kube-client.ts";
import type { Watch } from "../../shared/kube/watch.ts";
import { mirroredKinds } from "../api/fleet.ts";
import { type Intake, type IntakeOptions, scopesOf } from "./intake.ts";
import { watchedKinds } from "./watched-kinds.ts";

/** Long enough for a watch to reconnect, or for a new replica's first list. */
const PATIENCE_MS = 3000;
const LOOK_AGAIN_MS = 50;

/** Every replica watches the fleet's kinds. The leader queues from those same watches, and also watches workloads. */
export function watchIntake({ settings, log, kube, onObject }: IntakeOptions): Intake {
  const common = { log, resyncMs: settings.resyncSeconds * 1000 };
  const wanted = watchedKinds(settings);
  const queued = new Set(wanted.map(({ kind }) => kind));
  let leading = false;
  let leadersOwn: Watch[] = [];

  const shown = mirroredKinds(settings);
  const mirrored = shown.flatMap((kind) =>
    scopesOf(settings).map((namespace) => {
      const tell = (object: KubeObject, previous?: KubeObject, isNew?: boolean): void => {
        if (leading && queued.has(kind)) onObject(object, previous, isNew);
      };
      return {
        kind,
        watch: kube.watch(kind, { ...common, namespace, labelSelector: selectorFor(kind), onObject: tell }),
      };
    }),
  );
  const queueing = mirrored.filter(({ kind }) => queued.has(kind)).map(({ watch }) => watch);

  function setLeading(now: boolean): void {
    leading = now;
    for (const watch of leadersOwn) watch.stop();
    const others = leading ? wanted.filter(({ kind }) => !shown.includes(kind)) : [];
    leadersOwn = others.map(({ kind, ...scope }) => kube.watch(kind, { ...common, ...scope, onObject }));
    if (leading) for (const object of queueing.flatMap((watch) => watch.objects())) onObject(object);
  }

  return {
    async mirror<T extends KubeObject>(kind: Kind<T>) {
      const watches = mirrored.filter((one) => one.kind === kind).map(({ watch }) => watch);
      const deadline = performance.now() + PATIENCE_MS;
      for (;;) {
        const problem = watches.map((watch) => watch.problem()).find(Boolean);
        if (!problem) return watches.flatMap((watch) => watch.objects() as T[]);
        if (performance.now() > deadline) throw new Error(`Cannot watch ${problem}`);
        await sleep(LOOK_AGAIN_MS);
      }
    },
    setLeading,
    resync() {
      if (leading) for (const watch of [...queueing, ...leadersOwn]) watch.resync();
    },
    problems: () => [...queueing, ...leadersOwn].map((watch) => watch.problem()),
    stop() {
      setLeading(false);
      for (const { watch } of mirrored) watch.stop();
    },
  };
}
