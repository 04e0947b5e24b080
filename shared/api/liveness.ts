import { createHash } from "node:crypto";
import { z } from "zod";
import { messageOf } from "../errors.ts";
import type { KubeClient } from "../kube/kube-client.ts";
import { readAnnotation } from "../kube/read-annotation.ts";
import { timeOf } from "../kube/server-clock.ts";
import { oldestWaiting, type Waiting, whileUp } from "../queue/depth.ts";
import { listFailures } from "../queue/failures.ts";
import { type Presence, readPresence } from "../queue/heartbeat.ts";
import { type Look, readLooks } from "../queue/looks.ts";
import type { Queues } from "../queue/queues.ts";
import { keyText, type QueueName, type WorkKey } from "../queue/work-key.ts";
import { LIVENESS } from "../resources/annotations.ts";
import { leaseKind } from "../resources/core.ts";

const livenessSchema = z.object({
  workers: z.number().optional(),
  /** Why no verdict is being kept up, and since when. */
  outage: z.object({ cause: z.string(), since: z.number().optional() }).optional(),
  looks: z.record(z.string(), z.object({ at: z.number(), dueAt: z.number().optional() })),
  /** The errors of the keys that keep throwing. */
  failing: z.record(z.string(), z.string()),
  /** `looks` and `failing` are indexed by a hash of the key. */
  hashed: z.boolean().optional(),
});

/** How well Refloat keeps up with its objects. Readers judge by it whether what they say still holds. */
export type Liveness = z.infer<typeof livenessSchema>;

/** All that Redis tells of Refloat's own work. */
export interface Vitals {
  liveness: Liveness;
  /** Why Redis cannot be read. */
  redisProblem?: string;
  workers?: Presence;
  oldest?: Waiting;
}

/** The watcher's Lease. Its annotation LIVENESS is for readers who cannot reach Redis. */
export const WATCHER_LEASE = "refloat-watcher";

/** Time for a scaler to start a worker. */
const NO_WORKER_MS = 30_000;
/** Time for a storage check that is due to get through a busy queue. */
const LATE_LOOK_MS = 60_000;
/** Several times the Lease's duration, so that a change of leader does not count. */
const NO_WATCHER_MS = 45_000;
/** How many failures in a row count as lasting: about two seconds of back-off. */
const KEEPS_FAILING = 4;
const SHOWN_QUEUES: readonly QueueName[] = [
  "archive",
  "protection",
  "backup",
  "restore",
  "drill",
  "undo",
  "preview",
  "upgrade",
];
/** Bounds the size of the Lease's annotation. */
const MOST_PUBLISHED = 100;

/** Never throws: Redis being away is one of the answers. */
export async function readVitals(queues: Queues, served: readonly QueueName[]): Promise<Vitals> {
  try {
    const [workers, watchers, looks, waiting, failures] = await whileUp(queues, () =>
      Promise.all([
        readPresence(queues, "worker"),
        readPresence(queues, "functions"),
        readLooks(queues),
        Promise.all(served.map((queue) => oldestWaiting(queues, queue))),
        Promise.all(SHOWN_QUEUES.map((queue) => listFailures(queues, queue))),
      ]),
    );
    const ready = waiting.filter((one) => one !== undefined).sort((a, b) => a.since - b.since);
    const failing = failures.flat().filter(({ count }) => count >= KEEPS_FAILING);
    const liveness = {
      workers: workers.hosts.length,
      outage: outageOf(workers, watchers, ready),
      looks,
      failing: Object.fromEntries(failing.map(({ key, message }) => [keyText(key), message])),
    };
    return { liveness, workers, oldest: ready[0] };
  } catch (error) {
    return { liveness: unknownLiveness("Redis is away, so no work is done."), redisProblem: messageOf(error) };
  }
}

/** Workers that were scaled to zero are no trouble while nothing is due. */
function outageOf(workers: Presence, watchers: Presence, ready: Waiting[]): Liveness["outage"] {
  const waitedFor = (limitMs: number): Waiting[] => ready.filter(({ since }) => Date.now() - since > limitMs);
  if (workers.hosts.length === 0 && waitedFor(NO_WORKER_MS).length > 0)
    return { cause: "No worker is running.", since: workers.seenAt };
  // Waiting keys are checked too, since Redis may have lost the record that would show a storage check as late.
  const behind = waitedFor(LATE_LOOK_MS).find(({ queue }) => queue === "archive" || queue === "protection");
  if (behind) return { cause: "Workers are not keeping up.", since: behind.since };
  const isUnwatched = watchers.hosts.length === 0 && Date.now() - (watchers.seenAt ?? 0) > NO_WATCHER_MS;
  return isUnwatched ? notWatched(watchers.seenAt) : undefined;
}

function notWatched(since: number | undefined): Liveness["outage"] {
  return { cause: "Refloat's functions are not running, so no change is noticed.", since };
}

export function unknownLiveness(cause: string): Liveness {
  return { outage: { cause }, looks: {}, failing: {} };
}

export function isLate({ dueAt = Number.POSITIVE_INFINITY }: Look, now: number): boolean {
  return now > dueAt + LATE_LOOK_MS;
}

export function livenessOf(liveness: Liveness, key: WorkKey): { look?: Look; failure?: string } {
  const id = liveness.hashed ? hashOf(keyText(key)) : keyText(key);
  return { look: liveness.looks[id], failure: liveness.failing[id] };
}

/** For the Lease, which anyone may read: only what is wrong, and no name or error. */
export function publishLiveness({ workers, outage, looks, failing }: Liveness, now: number): string {
  const late = Object.entries(looks).filter(([, look]) => isLate(look, now));
  const throwing = Object.keys(failing);
  const isGeneral = late.length > MOST_PUBLISHED || throwing.length > MOST_PUBLISHED;
  const published: Liveness = {
    workers,
    outage: outage ?? (isGeneral ? { cause: "Workers are not keeping up. Read their log." } : undefined),
    looks: Object.fromEntries(late.slice(0, MOST_PUBLISHED).map(([key, look]) => [hashOf(key), look])),
    failing: Object.fromEntries(
      throwing.slice(0, MOST_PUBLISHED).map((key) => [hashOf(key), "its Events and the workers' log name the cause"]),
    ),
    hashed: true,
  };
  return JSON.stringify(published);
}

export async function readPublishedLiveness(kube: KubeClient, namespace: string): Promise<Liveness> {
  const lease = await kube.get(leaseKind, { namespace, name: WATCHER_LEASE });
  const renewedAt = Date.parse(lease?.spec?.renewTime ?? "") || undefined;
  const liveness = lease && readAnnotation(lease, LIVENESS, livenessSchema);
  if (liveness && timeOf(kube) - (renewedAt ?? 0) < NO_WATCHER_MS) return liveness;
  return { looks: {}, failing: {}, outage: notWatched(renewedAt) };
}

function hashOf(key: string): string {
  return createHash("sha256").update(key).digest("hex").slice(0, 12);
}
