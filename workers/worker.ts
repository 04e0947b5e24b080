import type { Logger } from "pino";
import { healthHandler } from "../shared/http/health.ts";
import { type Listener, listen } from "../shared/http/listen.ts";
import type { KubeClient } from "../shared/kube/kube-client.ts";
import { Consumer } from "../shared/queue/consumer.ts";
import { openQueues } from "../shared/queue/queues.ts";
import { DATABASE_QUEUES, KIND_QUEUES } from "../shared/queue/work-key.ts";
import type { Settings } from "../shared/settings.ts";
import type { Platform } from "./platform/platform.ts";
import type { Services } from "./workflow/run.ts";
import { workflows } from "./workflows.ts";

export interface WorkerOptions {
  settings: Settings;
  log: Logger;
  kube: KubeClient;
  platform: Platform;
}

/** Runs each workflow on its queue. Stopping lets the runs under way end; their tasks go on without a worker. */
export async function startWorker(options: WorkerOptions): Promise<{ url?: string; stop(): Promise<void> }> {
  const { settings, log, kube, platform } = options;
  const queues = await openQueues(settings, log);
  let listener: Listener | undefined;
  try {
    const health = healthHandler(() => [queues.link.problem()]);
    listener = settings.listen && (await listen(health, settings.listen));
  } catch (error) {
    await queues.close();
    throw error;
  }

  const services: Services = { kube, platform, log, enqueue: (wake) => queues.add(wake) };
  const wanted = [...KIND_QUEUES].flatMap(([kind, names]) => (settings.disabledKinds.includes(kind) ? [] : names));
  const served = [...new Set([...wanted, ...DATABASE_QUEUES])];
  const consumers = served.map(
    (name) => new Consumer(queues, name, workflows[name](services, { settings, queues }), log),
  );
  log.info({ url: listener?.url, queues: served }, "Working");
  return {
    url: listener?.url,
    async stop() {
      log.info("Stopping once the runs under way have ended");
      await Promise.all(consumers.map((consumer) => consumer.stop()));
      await queues.close();
      await listener?.close();
    },
  };
}
