import { Hono } from "hono";
import type { Logger } from "pino";
import { Gauge, Registry } from "prom-client";
import { messageOf } from "../../shared/errors.ts";
import { OPERATION_TYPES } from "../../shared/fleet/views.ts";
import { demandOf, oldestWaiting, readDepths, whileUp } from "../../shared/queue/depth.ts";
import { listFailures } from "../../shared/queue/failures.ts";
import { readPresence } from "../../shared/queue/heartbeat.ts";
import type { Queues } from "../../shared/queue/queues.ts";
import type { QueueName } from "../../shared/queue/work-key.ts";
import { drillKind } from "../../shared/resources/drill.ts";
import type { Fleet } from "../fleet.ts";
import { Memo } from "../memo.ts";
import { bindingSamples, machineCheckSamples } from "./cluster-samples.ts";
import { databaseSamples, operationSamples } from "./fleet-samples.ts";
import { GAUGES, type Sample } from "./gauges.ts";

export interface MetricsOptions {
  queues: Queues;
  /** Jobs on any other queue would wait for ever, and keep a worker up for nothing. */
  served: readonly QueueName[];
  fleet: Fleet;
  log: Logger;
}

/** These routes take no token, so each answer serves everyone for a moment, however many ask. */
const SCRAPE_MS = 1000;
const SCALE_MS = 50;

/** `/metrics` for Prometheus, and `/metrics/scale` for KEDA. Every replica gives the same figures. */
export function metricsRoutes(options: MetricsOptions): Hono {
  const scrapes = new Memo<string>(() => SCRAPE_MS);
  const demands = new Memo<object>(() => SCALE_MS);
  const headers = { "content-type": Registry.PROMETHEUS_CONTENT_TYPE };
  const demand = async (): Promise<object> => demandOf(await readDepths(options.queues, options.served));
  return new Hono()
    .get("/metrics", async () => new Response(await scrapes.get("", () => scrape(options)), { headers }))
    .get("/metrics/scale", async () => Response.json(await demands.get("", demand)));
}

async function scrape(options: MetricsOptions): Promise<string> {
  const from = (source: string, samples: Promise<Sample[]>): Promise<Sample[]> =>
    samples.then(
      (read): Sample[] => [["source_up", [source], 1], ...read],
      (error): Sample[] => {
        options.log.debug(`No metrics from ${source}: ${messageOf(error)}`);
        return [["source_up", [source], 0]];
      },
    );
  const read = await Promise.all([
    from("redis", queueSamples(options)),
    from("kubernetes", fleetSamples(options.fleet)),
  ]);
  return render(read.flat());
}

async function queueSamples({ queues, served }: MetricsOptions): Promise<Sample[]> {
  const depths = await readDepths(queues, served);
  const ofOne = async ({ queue, ...counts }: (typeof depths)[number]): Promise<Sample[]> => [
    ...Object.entries(counts).map(([state, count]): Sample => ["queue_jobs", [queue, state], count]),
    ["queue_failing_keys", [queue], (await listFailures(queues, queue)).length],
    ["queue_wait_seconds", [queue], secondsSince((await oldestWaiting(queues, queue))?.since)],
  ];
  const [workers, ...samples] = await whileUp(queues, () =>
    Promise.all([readPresence(queues, "worker"), ...depths.map(ofOne)]),
  );
  return [["workers", [], workers.hosts.length], ...samples.flat()];
}

function secondsSince(at: number | undefined): number {
  return at === undefined ? 0 : Math.max(0, Date.now() - at) / 1000;
}

async function fleetSamples(fleet: Fleet): Promise<Sample[]> {
  const [databases, operations, drills, bindings, checks] = await Promise.all([
    fleet.databases(),
    fleet.operations(OPERATION_TYPES),
    fleet.mirror(drillKind),
    fleet.bindings(),
    fleet.machineChecks(),
  ]);
  const now = new Date();
  return [
    ...databaseSamples(databases, drills, now),
    ...operationSamples(operations, now),
    ...bindingSamples(bindings),
    ...machineCheckSamples(checks),
  ];
}

/** A new registry each time, so that a deleted database leaves no series behind. */
function render(samples: Sample[]): Promise<string> {
  const registry = new Registry();
  const gauges = new Map(
    Object.entries(GAUGES).map(([name, { help, labels }]) => [
      name,
      new Gauge<string>({ name: `refloat_${name}`, help, labelNames: labels, registers: [registry] }),
    ]),
  );
  for (const [name, labels, value] of samples)
    if (value !== undefined)
      gauges
        .get(name)
        ?.labels(...labels)
        .set(value);
  return registry.metrics();
}
