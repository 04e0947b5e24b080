import { z } from "zod";
import type { KeyState, QueueList } from "../../shared/api/queue-views.ts";
import { healthViewSchema, KEY_STATES, keyListSchema, queueListSchema } from "../../shared/api/queue-views.ts";
import { namespaceName, objectName } from "../../shared/api/requests.ts";
import { kubeTime } from "../../shared/format.ts";
import { whileUp } from "../../shared/queue/depth.ts";
import { keyText, QUEUE_NAMES, type QueueName, servedQueues, type WorkKey } from "../../shared/queue/work-key.ts";
import { demand, listable } from "../access/caller.ts";
import type { Right } from "../access/reviews.ts";
import { countKeys, listKeys } from "../queues/visible-keys.ts";
import { type Endpoint, endpoint, pageFields } from "./endpoint.ts";
import { mirroredKind } from "./fleet.ts";
import { Memo } from "./memo.ts";
import { Rejection } from "./rejection.ts";

const READ_MS = 20_000;

const queueName = z.enum(QUEUE_NAMES);

/** Changing an object wakes its key, so that is the right that running one takes. */
const toRun = ({ kind, namespace }: WorkKey): Right => ({ verb: "patch", kind: mirroredKind(kind), namespace });

export const queueEndpoints: Endpoint[] = [
  endpoint({
    id: "getHealth",
    method: "GET",
    path: "/health",
    summary: "Refloat's own health: its workers, Redis, the watch, and the key that has waited longest",
    answer: healthViewSchema,
    async handle({ fleet, caller, watchProblem }) {
      const { liveness, redisProblem, workers, oldest } = await fleet.vitals();
      const watch = watchProblem();
      const [object] = oldest ? await listable(caller, [oldest.key], mirroredKind) : [];
      return {
        problems: [
          redisProblem ? `Redis is away, so no work is done. ${redisProblem}` : liveness.outage?.cause,
          watch && `Changes are not being noticed. ${watch}`,
        ].filter((problem) => problem !== undefined),
        workers: workers?.hosts,
        redis: !redisProblem,
        watch: !watch,
        oldestKey: oldest && { queue: oldest.queue, since: kubeTime(new Date(oldest.since)), object },
      };
    },
  }),
  endpoint({
    id: "listQueues",
    method: "GET",
    path: "/queues",
    summary: "Each queue, with the number of its keys whose objects the caller may list",
    answer: queueListSchema,
    async handle({ queues, settings, caller }) {
      const count = async (name: QueueName): Promise<QueueList["items"][number]> => ({
        name,
        counts: await countKeys(queues, name, caller),
      });
      return { items: await whileUp(queues, () => Promise.all(servedQueues(settings).map(count)), READ_MS) };
    },
  }),
  endpoint({
    id: "listKeys",
    method: "GET",
    path: "/keys",
    summary: "Those keys of one queue, in one state",
    query: z.strictObject({ ...pageFields, queue: queueName, state: z.enum(KEY_STATES) }),
    answer: keyListSchema,
    async handle({ queues, caller, query: { queue, state, namespace, offset, limit } }) {
      const all = await whileUp(queues, () => listKeys(queues, queue, state, caller), READ_MS);
      const keys = all.filter((key) => key.namespace === (namespace ?? key.namespace));
      // Rights to write are reviewed each time, so each is asked once, and first for all namespaces.
      const verdicts = new Memo<boolean>(() => READ_MS);
      const may = (key: WorkKey): Promise<boolean> =>
        verdicts.get(`${key.kind}/${key.namespace}`, () => caller.may(toRun(key)));
      const items = keys.slice(offset, offset + limit).map(async (key) => ({
        ...key,
        at: kubeTime(new Date(key.at)),
        mayRun:
          (state === "failing" || state === "delayed") && ((await may({ ...key, namespace: "" })) || (await may(key))),
      }));
      return { items: await Promise.all(items), total: keys.length };
    },
  }),
  endpoint({
    id: "runKey",
    method: "POST",
    path: "/keys/run",
    summary: "Run a failing or a delayed key now. Its timer or tick stays",
    body: z.strictObject({ queue: queueName, kind: z.string().max(253), namespace: namespaceName, name: objectName }),
    status: 204,
    async handle({ queues, caller, body: { queue, ...key } }) {
      await demand(caller, { ...toRun(key), name: key.name });
      const isThere = async (state: KeyState): Promise<boolean> =>
        (await listKeys(queues, queue, state, caller)).some((one) => keyText(one) === keyText(key));
      if (!(await whileUp(queues, async () => (await isThere("failing")) || isThere("delayed"), READ_MS)))
        throw new Rejection(404, "NotFound", `${keyText(key)} is no longer failing or delayed in queue ${queue}.`);
      await queues.add({ queue, key });
      return new Response(null, { status: 204 });
    },
  }),
];
