import { z } from "zod";
import { withHoldUp } from "../../shared/api/freshness.ts";
import { listEvents } from "../../shared/api/operation-events.ts";
import { hasEnded, KINDS_OF_TYPE, newestFirst, operationDetail } from "../../shared/api/operation-view.ts";
import { approvalRequestSchema, objectName } from "../../shared/api/requests.ts";
import { approveSwap } from "../../shared/api/upgrade-approval.ts";
import {
  eventListSchema,
  OPERATION_TYPES,
  type OperationDetail,
  type OperationType,
  type OperationView,
  operationDetailSchema,
  operationListSchema,
  operationRightsSchema,
  operationViewSchema,
  taskLogListSchema,
} from "../../shared/api/views.ts";
import { isConflict } from "../../shared/kube/kube-client.ts";
import { eventKind } from "../../shared/resources/core.ts";
import { kindOf } from "../../shared/resources/operations/operation-kinds.ts";
import { UPGRADE_KINDS } from "../../shared/resources/operations/upgrade.ts";
import { demand, listable } from "../access/caller.ts";
import { requireConfirmation } from "./create.ts";
import { type Call, type Endpoint, endpoint, findAtPath, kindQuery, pageFields, wholeNumber } from "./endpoint.ts";
import { mirroredKind } from "./fleet.ts";
import { Rejection } from "./rejection.ts";

const PODS = { apiVersion: "v1", plural: "pods" };
/** A running operation's status changes about once a second. */
const CANCEL_ATTEMPTS = 5;

export const operationEndpoints: Endpoint[] = [
  listing("operation", OPERATION_TYPES),
  ...OPERATION_TYPES.flatMap((type) => [listing(type, [type]), ...endpointsOfOne(type)]),
  endpoint({
    id: "approveUpgrade",
    method: "POST",
    path: "/upgrades/:namespace/:name/approve",
    summary: "Let an online upgrade that is held swap its copy in",
    query: kindQuery,
    body: approvalRequestSchema,
    answer: operationDetailSchema,
    status: 202,
    async handle(call) {
      const upgrade = await findAtPath(call, UPGRADE_KINDS);
      const { namespace, name } = upgrade.metadata;
      await demand(call.caller, { verb: "patch", kind: kindOf(upgrade), namespace, name });
      requireConfirmation({ database: upgrade.spec?.postgresClusterName ?? "", ...call.body }, "The swap restarts");
      return operationDetail(await approveSwap(call.kube, upgrade));
    },
  }),
];

function listing(noun: string, types: readonly OperationType[]): Endpoint {
  return endpoint({
    id: `list${capital(noun)}s`,
    method: "GET",
    path: `/${noun}s`,
    summary: `The ${noun}s that the caller may list: those under way, then the newest`,
    query: z.strictObject({
      ...pageFields,
      database: objectName.optional(),
      databaseKind: operationViewSchema.shape.databaseKind,
      phase: operationViewSchema.shape.phase.optional().describe("Failed leaves the cancelled ones out."),
      engine: operationViewSchema.shape.engine.optional(),
      dryRun: z.stringbool().optional().describe("Only rehearsals, or none."),
      search: z.string().optional().describe("Words that its name, namespace, database or message must have."),
    }),
    answer: operationListSchema,
    async handle({ fleet, caller, query }) {
      const filters = (["namespace", "database", "databaseKind", "phase", "engine", "dryRun"] as const).filter(
        (field) => query[field] !== undefined,
      );
      const words = query.search?.toLowerCase().match(/\S+/g) ?? [];
      const hasWords = ({ namespace, database, name, message }: OperationView): boolean =>
        words.every((word) => `${namespace}/${database} ${name} ${message}`.toLowerCase().includes(word));
      const matching = (await fleet.operations(types)).filter(
        (view) => filters.every((by) => view[by] === query[by]) && hasWords(view) && !(query.phase && view.cancelled),
      );
      const visible = (await listable(caller, matching, mirroredKind)).sort(newestFirst);
      return { items: visible.slice(query.offset, query.offset + query.limit), total: visible.length };
    },
  });
}

function endpointsOfOne(type: OperationType): Endpoint[] {
  const kinds = KINDS_OF_TYPE[type];
  const path = `/${type}s/:namespace/:name`;
  return [
    endpoint({
      id: `get${capital(type)}`,
      method: "GET",
      path,
      summary: `One ${type}, with its steps`,
      query: kindQuery,
      answer: operationDetailSchema,
      handle: async (call) =>
        withHoldUp(operationDetail(await findAtPath(call, kinds)), (await call.fleet.vitals()).liveness),
    }),
    endpoint({
      id: `get${capital(type)}Rights`,
      method: "GET",
      path: `${path}/rights`,
      summary: `What the caller may do with the ${type}`,
      query: kindQuery,
      answer: operationRightsSchema,
      async handle(call) {
        const operation = await findAtPath(call, kinds);
        const { namespace, name } = operation.metadata;
        const may = (verb: string): Promise<boolean> =>
          call.caller.may({ verb, kind: kindOf(operation), namespace, name });
        return { cancel: await may("delete"), approve: type === "upgrade" ? await may("patch") : undefined };
      },
    }),
    endpoint({
      id: `get${capital(type)}Events`,
      method: "GET",
      path: `${path}/events`,
      summary: `The ${type}'s Events, the oldest first`,
      query: kindQuery,
      answer: eventListSchema,
      async handle(call) {
        const operation = await findAtPath(call, kinds);
        await demand(call.caller, { verb: "list", kind: eventKind, namespace: operation.metadata.namespace });
        return { items: await listEvents(call.kube, operation) };
      },
    }),
    endpoint({
      id: `get${capital(type)}Log`,
      method: "GET",
      path: `${path}/log`,
      summary: `The last lines of each task that the ${type} still has`,
      query: kindQuery.extend({ lines: wholeNumber(1, 1000).default(50) }),
      answer: taskLogListSchema,
      async handle(call) {
        const operation = await findAtPath(call, kinds);
        const { namespace } = operation.metadata;
        await demand(call.caller, { verb: "get", kind: PODS, subresource: "log", namespace });
        return { items: await call.taskLogs(operation, call.query.lines) };
      },
    }),
    endpoint({
      id: `cancel${capital(type)}`,
      method: "POST",
      path: `${path}/cancel`,
      summary: `Cancel the ${type} where that is safe. Its object goes once it has tidied up`,
      query: kindQuery,
      answer: operationDetailSchema,
      status: 202,
      handle: (call) => cancel(call, type),
    }),
  ];
}

/** Deletes the very version that was judged safe: deleting a backup that has just succeeded may delete its data. */
async function cancel(call: Call<{ kind?: string }>, type: OperationType, attempt = 1): Promise<OperationDetail> {
  const operation = await findAtPath(call, KINDS_OF_TYPE[type]);
  const { namespace, name, uid, resourceVersion } = operation.metadata;
  const kind = kindOf(operation);
  await demand(call.caller, { verb: "delete", kind, namespace, name });
  const detail = operationDetail(operation);
  if (detail.cancelling) return detail;
  if (!detail.cancellable) {
    const why = hasEnded(detail) ? "has ended" : "is past the point where it can stop safely, and runs to its end";
    throw new Rejection(409, "NotCancellable", `${kind.kind} ${name} ${why}.`);
  }
  try {
    await call.kube.delete(kind, { namespace, name }, { preconditions: { uid, resourceVersion } });
  } catch (error) {
    if (isConflict(error) && attempt < CANCEL_ATTEMPTS) return cancel(call, type, attempt + 1);
    throw error;
  }
  return { ...detail, cancellable: false, cancelling: true };
}

function capital(word: string): string {
  return word.charAt(0).toUpperCase() + word.slice(1);
}
