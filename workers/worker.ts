import type { Logger } from "pino";
import { healthHandler } from "../shared/http/health.ts";
import { type Listener, listen } from "../shared/http/listen.ts";
import type { KubeClient } from "../shared/kube/kube-client.ts";
import { Consumer } from "../shared/queue/consumer.ts";
import { startHeartbeat } from "../shared/queue/heartbeat.ts";
import { openQueues } from "../shared/queue/queues.ts";
import { findDatabase, throttleConcurrency } from "../shared/queue/throttles/concurrency-throttle.ts";
import { throttleIdle } from "../shared/queue/throttles/idle-throttle.ts";
import { BINDING_QUEUES, servedQueues } from "../shared/queue/work-key.ts";
import type { Settings } from "../shared/settings.ts";
import { hidingTemplates } from "./fleet/binding/hide-templates.ts";
import { leavingToCrunchy } from "./hosts/crunchy/leave-to-crunchy.ts";
import { deferringToPercona } from "./hosts/pxc/beside/defer-to-percona.ts";
import { foreignMembers } from "./hosts/pxc/beside/foreign-members.ts";
import { perconaOperator } from "./hosts/pxc/beside/percona-lease.ts";
import { untilDrained } from "./runtime/drain.ts";
import type { Seams, Services } from "./runtime/run.ts";
import { workflows } from "./workflows.ts";

export interface WorkerOptions extends Seams {
  settings: Settings;
  log: Logger;
  kube: KubeClient;
}

export interface RunningWorker {
  url?: string;
  /** Returns once no job is waiting, active or due, or it is stopped. */
  drained(): Promise<void>;
  stop(): Promise<void>;
}

/** Runs each workflow on its queue. Stopping lets the runs under way end; their tasks go on without a worker. */
export async function startWorker(options: WorkerOptions): Promise<RunningWorker> {
  const { settings, log, kube, platform, hosts } = options;
  const queues = await openQueues(settings, log);
  let listener: Listener | undefined;
  try {
    const health = healthHandler(() => [queues.link.problem()]);
    listener = settings.listen && (await listen(health, settings.listen));
  } catch (error) {
    await queues.close();
    throw error;
  }

  const services: Services = { kube, platform, hosts, log, enqueue: (wake) => queues.add(wake) };
  const served = servedQueues(settings);
  const context = {
    services: { ...services, kube: hidingTemplates(kube) },
    wiring: { settings, queues },
    findOperator: perconaOperator(kube, settings.perconaNamespaces),
    findForeignMembers: foreignMembers(kube),
  };
  const consumers = served.map((queue) => {
    // Only bindings see templates, and they give way to Karmada rather than to Percona.
    const workflow = BINDING_QUEUES.includes(queue)
      ? workflows[queue](services, context.wiring)
      : deferringToPercona(queue, workflows[queue], context);
    const alone =
      queue === "upgrade" ? leavingToCrunchy(workflow, context.services, settings.crunchyNamespaces) : workflow;
    const reconcile = throttleIdle(alone, settings, queue);
    const fair = throttleConcurrency(reconcile, {
      databaseOf: (key) => findDatabase(kube, key),
      enqueue: (key) => queues.add({ queue, key }),
    });
    return new Consumer(queues, queue, fair, log);
  });
  const stopHeartbeat = startHeartbeat(queues, "worker");
  log.info({ url: listener?.url, queues: served }, "Working");
  const stopping = new AbortController();
  return {
    url: listener?.url,
    drained: () => untilDrained(queues, served, stopping.signal),
    async stop() {
      stopping.abort();
      log.info("Stopping once the runs under way have ended");
      await Promise.all(consumers.map((consumer) => consumer.stop()));
      stopHeartbeat();
      await queues.close();
      await listener?.close();
    },
  };
}
