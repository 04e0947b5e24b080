import type { Logger } from "pino";
import { publishLiveness, readVitals, WATCHER_LEASE } from "../shared/api/liveness.ts";
import type { ReadTaskLogs } from "../shared/api/views.ts";
import { listen } from "../shared/http/listen.ts";
import type { Deputy } from "../shared/kube/connect.ts";
import type { KubeClient, KubeObject } from "../shared/kube/kube-client.ts";
import type { Watcher } from "../shared/kube/watch.ts";
import { startHeartbeat } from "../shared/queue/heartbeat.ts";
import { openQueues } from "../shared/queue/queues.ts";
import { servedQueues, type Wake } from "../shared/queue/work-key.ts";
import { LIVENESS } from "../shared/resources/annotations.ts";
import { databaseOfOperation } from "../shared/resources/operations/operation-kinds.ts";
import type { Settings } from "../shared/settings.ts";
import { Fleet } from "./api/fleet.ts";
import { appHandler } from "./app.ts";
import { Election } from "./intake/election.ts";
import { KeySender } from "./intake/key-sender.ts";
import { listIntake } from "./intake/list-intake.ts";
import { HealthWatch } from "./intake/machines/health-watch.ts";
import { isRelevantChange } from "./intake/relevant-change.ts";
import { isServed, route } from "./intake/route.ts";
import { watchIntake } from "./intake/watch-intake.ts";

/** Something besides the API server that wakes keys. It returns a function that stops it. */
export type Source = (wake: (wake: Wake) => void) => () => void;

export interface FunctionsOptions {
  settings: Settings;
  log: Logger;
  kube: KubeClient & Watcher & Deputy;
  taskLogs: ReadTaskLogs;
  sources?: Source[];
}

const FREE_PORT = { host: "127.0.0.1", port: 0 };
const WATCHER_LEASE_SECONDS = 10;

/** Turns what happens into queued keys, and serves the API, until stopped. */
export async function serveFunctions(options: FunctionsOptions): Promise<{ url: string; stop(): Promise<void> }> {
  const { settings, log, kube, taskLogs, sources = [] } = options;
  const queues = await openQueues(settings, log);
  const sender = new KeySender(
    (wake) => queues.add(wake),
    log,
    (wake) => queues.resync(wake, 2 * settings.resyncSeconds * 1000),
  );
  const stopHeartbeat = startHeartbeat(queues, "functions");
  const send = (wake: Wake): void => {
    if (isServed(wake, settings)) sender.send(wake);
  };

  const onObject = (object: KubeObject, previous?: KubeObject, isNew?: boolean): void => {
    for (const wake of route(object).filter((one) => isServed(one, settings))) {
      if (previous === object) sender.resync(wake);
      else if (isRelevantChange(wake.queue, object, previous, isNew)) {
        const database = wake.key.kind === object.kind ? databaseOfOperation(object) : undefined;
        if (database) sender.sendThrottled(database, wake);
        else sender.send(wake);
      }
    }
  };
  const intake = (settings.events === "watch" ? watchIntake : listIntake)({ settings, log, kube, onObject });
  const health = new HealthWatch({ settings, log, kube, sender });
  const setLeading = (leading: boolean): void => {
    intake.setLeading(leading);
    health.setLeading(leading);
  };
  await queues.link.onLoss(settings.queuePrefix, () => {
    log.info("Redis may have lost keys; the watcher lists every object again");
    intake.resync();
    health.resync();
  });

  const fleet = new Fleet(intake.mirror, settings, () => readVitals(queues, servedQueues(settings)));
  const annotations = async (): Promise<Record<string, string>> => ({
    [LIVENESS]: publishLiveness((await fleet.vitals()).liveness, Date.now()),
  });
  const namespace = settings.leaderNamespace;
  const lease = namespace ? { namespace, name: WATCHER_LEASE } : undefined;
  const election =
    lease && new Election({ kube, log, lease, leaseSeconds: WATCHER_LEASE_SECONDS, onChange: setLeading, annotations });
  if (!election) setLeading(true);
  const stopSources = sources.map((source) => source(send));

  const stopQueueing = async (): Promise<void> => {
    for (const stopSource of stopSources) stopSource();
    await election?.stop();
    intake.stop();
    health.setLeading(false);
    await sender.stop();
    stopHeartbeat();
    await queues.close();
  };
  const problems = (): (string | undefined)[] => [
    queues.link.problem() ?? sender.problem(),
    election?.problem(),
    ...intake.problems(),
    ...health.problems(),
  ];
  const app = appHandler({
    settings,
    log,
    kube,
    queues,
    fleet,
    watchProblem: () => [election?.problem(), ...intake.problems()].find(Boolean),
    taskLogs,
    problems,
    onObject,
  });
  const listener = await listen(app, settings.listen ?? FREE_PORT).catch(async (error) => {
    await stopQueueing();
    throw error;
  });
  log.info({ url: listener.url, namespaces: settings.namespaces, disabledKinds: settings.disabledKinds }, "Serving");
  return {
    url: listener.url,
    async stop() {
      await stopQueueing();
      await listener.close();
    },
  };
}
