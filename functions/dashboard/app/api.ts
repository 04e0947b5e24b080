import type { BindingView } from "../../../shared/api/binding-view.ts";
import type { MachineCheckView } from "../../../shared/api/machine-check-view.ts";
import type { HealthView, KeyList, KeyState, QueueList } from "../../../shared/api/queue-views.ts";
import type {
  DatabaseView,
  EventView,
  OperationDetail,
  OperationList,
  OperationRights,
  OperationType,
  RightsView,
  SessionView,
  TaskLog,
} from "../../../shared/api/views.ts";
import type { FoundChanges } from "../../../shared/database/history/changes.ts";
import type { PointPlan } from "../../../shared/database/history/point-plan.ts";
import type { HistoryView } from "../../../shared/database/history/timeline.ts";
import type { RetentionPreview } from "../../../shared/database/retention/preview.ts";
import { ApiError, type RequestOptions, request } from "./request.ts";
import type { Named, OperationName } from "./routes.ts";

const LARGEST_PAGE = 1000;

export type PlanQuery = { type: string; date?: string; gtid?: string; backup?: string; timeline?: string };
export type ChangesQuery = { since: string; until?: string; table: string; minRows: number; limit: number };

export interface OperationsQuery {
  database?: DatabaseView;
  type?: OperationType | "rehearsal";
  phase?: string;
  search?: string;
  offset?: number;
  limit: number;
}

/** Null for someone who has not signed in. */
export function readSession(signal?: AbortSignal): Promise<SessionView | null> {
  return request<SessionView>(["session"], { signal }).catch((error) => {
    if (error instanceof ApiError && error.status === 401) return null;
    throw error;
  });
}

export async function signIn(token: string): Promise<void> {
  await request(["session"], { method: "POST", body: { token } });
  if (!(await readSession()))
    throw new Error(
      "The token is right, but this browser did not keep the session's cookie. Allow cookies for this site.",
    );
}

export function signOut(): Promise<void> {
  return request(["session"], { method: "DELETE" });
}

export function listDatabases(signal: AbortSignal): Promise<DatabaseView[]> {
  return listAll("databases", signal);
}

export function listBindings(signal: AbortSignal): Promise<BindingView[]> {
  return listAll("bindings", signal);
}

export function listMachineChecks(signal: AbortSignal): Promise<MachineCheckView[]> {
  return listAll("machine-checks", signal);
}

async function listAll<T extends Named>(section: string, signal: AbortSignal): Promise<T[]> {
  // An item whose health changes between two pages may be on both.
  const found = new Map<string, T>();
  for (let offset = 0; ; offset += LARGEST_PAGE) {
    const query = { limit: LARGEST_PAGE, offset };
    const { items, total } = await request<{ items: T[]; total: number }>([section], { query, signal });
    for (const item of items) found.set(`${item.kind}/${item.namespace}/${item.name}`, item);
    if (offset + LARGEST_PAGE >= total) return [...found.values()];
  }
}

export function readDatabase(database: Named, signal: AbortSignal): Promise<DatabaseView> {
  return ask("databases", database, [], { signal });
}

export function readRights(database: Named, signal: AbortSignal): Promise<RightsView> {
  return ask("databases", database, ["rights"], { signal });
}

export function readHistory(database: Named, signal: AbortSignal): Promise<HistoryView> {
  return ask("databases", database, ["history"], { signal });
}

export function findChanges(database: Named, query: ChangesQuery, signal: AbortSignal): Promise<FoundChanges> {
  return ask("databases", database, ["changes"], { query, signal });
}

export function planPoint(database: Named, query: PlanQuery, signal: AbortSignal): Promise<PointPlan> {
  return ask("databases", database, ["plan"], { query, signal });
}

export function previewRetention(database: Named, signal: AbortSignal): Promise<RetentionPreview> {
  return ask("databases", database, ["retention"], { signal });
}

export function listOperations(
  { database, type, ...filter }: OperationsQuery,
  signal: AbortSignal,
): Promise<OperationList> {
  const dryRun = type === "rehearsal" ? "true" : type === "upgrade" ? "false" : undefined;
  const query = {
    ...filter,
    dryRun,
    namespace: database?.namespace,
    database: database?.name,
    engine: database?.engine,
  };
  return request([type === "rehearsal" ? "upgrades" : `${type ?? "operation"}s`], { query, signal });
}

export function readOperationRights(operation: OperationName, signal: AbortSignal): Promise<OperationRights> {
  return ask(`${operation.type}s`, operation, ["rights"], { signal });
}

export function readHealth(signal: AbortSignal): Promise<HealthView> {
  return request(["health"], { signal });
}

export async function listQueues(signal: AbortSignal): Promise<QueueList["items"]> {
  return (await request<QueueList>(["queues"], { signal })).items;
}

export function listKeys(
  query: { queue: string; state: KeyState; offset: number; limit: number },
  signal: AbortSignal,
): Promise<KeyList> {
  return request(["keys"], { query, signal });
}

export function runKey(key: Named & { queue: string }): Promise<void> {
  return request(["keys", "run"], { method: "POST", body: key });
}

export function startOperation(type: OperationType, body: object, idempotencyKey: string): Promise<OperationDetail> {
  return request([`${type}s`], { method: "POST", body, idempotencyKey });
}

export function readOperation(operation: OperationName, signal: AbortSignal): Promise<OperationDetail> {
  return ask(`${operation.type}s`, operation, [], { signal });
}

export async function readEvents(operation: OperationName, signal: AbortSignal): Promise<EventView[]> {
  return (await ask<{ items: EventView[] }>(`${operation.type}s`, operation, ["events"], { signal })).items;
}

export async function readLogs(operation: OperationName, signal: AbortSignal): Promise<TaskLog[]> {
  return (await ask<{ items: TaskLog[] }>(`${operation.type}s`, operation, ["log"], { signal })).items;
}

export function cancelOperation(operation: OperationName): Promise<void> {
  return ask(`${operation.type}s`, operation, ["cancel"], { method: "POST", body: {} });
}

function ask<T>(
  section: string,
  { namespace, name, kind }: Named,
  rest: string[],
  options: RequestOptions,
): Promise<T> {
  return request([section, namespace, name, ...rest], { ...options, query: { ...options.query, kind } });
}
