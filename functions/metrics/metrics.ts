import { Hono } from "hono";
import type { Logger } from "pino";
import { Gauge, Registry } from "prom-client";
import { OPERATION_TYPES } from "../../shared/api/views.ts";
import { messageOf } from "../../shared/errors.ts";
import { demandOf, oldestWaiting, readDepths, whileUp } from "../../shared/queue/depth.ts";
import { listFailures } from "../../shared/queue/failures.ts";
import { readPresence } from "../../shared/queue/heartbeat.ts";
import type { Queues } from "../../shared/queue/queues.ts";
import type { QueueName } from "../../shared/queue/work-key.ts";
import { drillKind } from "../../shared/resources/operations/drill.ts";
import { type Caller, listable } from "../access/caller.ts";
import { bearerToken, type Gate } from "../access/gate.ts";
import { type Fleet, mirroredKind } from "../api/fleet.ts";
import { Memo } from "../api/memo.ts";
import { bindingSamples, machineCheckSamples } from "./cluster-samples.ts";
import { databaseSamples, operationSamples } from "./fleet-samples.ts";
import { GAUGES, type Sample } from "./gauges.ts";

export interface MetricsOptions {
  queues: Queues;
  /** The queues that workers serve. Jobs on any other would wait for ever, and keep a worker up for nothing. */
  served: readonly QueueName[];
  fleet: Fleet;
  log: Logger;
}

/** An answer is kept for a moment, however often it is asked for. */
const SCRAPE_MS = 1000;
const SCALE_MS = 50;
const MOST_SCRAPES = 16;

/**
 * `/metrics` for Prometheus, which tells of the objects that its caller may list, and `/metrics/scale` for KEDA, which
 * names nothing and so takes no token. Every replica gives the same figures.
 */
export function metricsRoutes(options: MetricsOptions, gate: Gate): Hono {
  const scrapes = new Memo<string>(() => SCRAPE_MS, MOST_SCRAPES);
  const demands = new Memo<object>(() => SCALE_MS);
  const headers = { "content-type": Registry.PROMETHEUS_CONTENT_TYPE };
  const demand = async (): Promise<object> => demandOf(await readDepths(options.queues, options.served));
  return new Hono()
    .get("/metrics", async ({ req }) => {
      const token = bearerToken(req.raw) ?? "";
      const caller = await gate.admitToken(token);
      // By token, since two tokens of one user may carry different groups.
      return new Response(await scrapes.get(token, () => scrape(options, caller)), { headers });
    })
    .get("/metrics/scale", async () => Response.json(await demands.get("", demand)));
}

async function scrape(options: MetricsOptions, caller: Caller): Promise<string> {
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
    from("kubernetes", fleetSamples(options.fleet, caller)),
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

async function fleetSamples(fleet: Fleet, caller: Caller): Promise<Sample[]> {
  const visible = async <View extends { kind: string; namespace: string }>(views: Promise<View[]>): Promise<View[]> =>
    listable(caller, await views, mirroredKind);
  const [databases, operations, drills, bindings, checks] = await Promise.all([
    visible(fleet.databases()),
    visible(fleet.operations(OPERATION_TYPES)),
    fleet.mirror(drillKind),
    visible(fleet.bindings()),
    visible(fleet.machineChecks()),
  ]);
  const now = new Date();
  return [
    ...databaseSamples(databases, drills, now),
    ...operationSamples(operations, now),
    ...bindingSamples(bindings),
    ...machineCheckSamples(checks),
  ];
}

/** Uses a new registry each time, so that a deleted database leaves no series behind. */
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
