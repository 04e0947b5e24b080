import type { BindingView } from "../../../shared/api/binding-view.ts";
import type { MachineCheckView } from "../../../shared/api/machine-check-view.ts";
import type { HealthView, KeyList, QueueList } from "../../../shared/api/queue-views.ts";
import type { ConflictList } from "../../../shared/api/undo-requests.ts";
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
import type { ShownTransaction, ShowQuery } from "../../../shared/database/history/show-transaction.ts";
import type { HistoryView } from "../../../shared/database/history/timeline.ts";
import type { RetentionPreview } from "../../../shared/database/retention/preview.ts";
import { ApiError, type RequestOptions, request } from "./request.ts";
import type { Named, OperationName } from "./routes.ts";

const LARGEST_PAGE = 1000;

export type PlanQuery = { type: string; date?: string; gtid?: string; backup?: string; timeline?: string };
export type ChangesQuery = {
  since: string;
  until?: string;
  table: string;
  key: string;
  minRows?: number;
  limit: number;
};

/* What the API answers at each path. "" is the object itself. */
export type Lists = { databases: DatabaseView; bindings: BindingView; "machine-checks": MachineCheckView };
type QueueParts = { health: HealthView; queues: QueueList; keys: KeyList };
interface DatabaseParts {
  "": DatabaseView;
  rights: RightsView;
  history: HistoryView;
  changes: FoundChanges;
  transaction: ShownTransaction;
  plan: PointPlan;
  retention: RetentionPreview;
}
interface OperationParts {
  "": OperationDetail;
  rights: OperationRights;
  events: { items: EventView[] };
  log: { items: TaskLog[] };
  conflicts: ConflictList;
}
type Load<T> = (signal: AbortSignal) => Promise<T>;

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

export async function listAll<S extends keyof Lists>(section: S, signal: AbortSignal): Promise<Lists[S][]> {
  // An item whose health changes between two pages may be on both.
  const found = new Map<string, Lists[S]>();
  for (let offset = 0; ; offset += LARGEST_PAGE) {
    const query = { limit: LARGEST_PAGE, offset };
    const { items, total } = await request<{ items: Lists[S][]; total: number }>([section], { query, signal });
    for (const item of items) found.set(`${item.kind}/${item.namespace}/${item.name}`, item);
    if (offset + LARGEST_PAGE >= total) return [...found.values()];
  }
}

export function ofQueues<P extends keyof QueueParts>(part: P, query?: RequestOptions["query"]): Load<QueueParts[P]> {
  return (signal) => request([part], { query, signal });
}

export function ofDatabase<P extends keyof DatabaseParts>(
  database: Named,
  part: P,
  query?: PlanQuery | ChangesQuery | Pick<ShowQuery, "gtid" | "timeline" | "limit">,
): Load<DatabaseParts[P]> {
  return (signal) => ask("databases", database, part, { query, signal });
}

export function ofOperation<P extends keyof OperationParts>(
  operation: OperationName,
  part: P,
): Load<OperationParts[P]> {
  return (signal) => ask(`${operation.type}s`, operation, part, { signal });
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
    databaseKind: database?.engine === "mysql" ? database.kind : undefined,
  };
  return request([type === "rehearsal" ? "upgrades" : `${type ?? "operation"}s`], { query, signal });
}

export function runKey(key: Named & { queue: string }): Promise<void> {
  return request(["keys", "run"], { method: "POST", body: key });
}

export function startOperation(type: OperationType, body: object, idempotencyKey: string): Promise<OperationDetail> {
  return request([`${type}s`], { method: "POST", body, idempotencyKey });
}

export function cancelOperation(operation: OperationName): Promise<void> {
  return ask(`${operation.type}s`, operation, "cancel", { method: "POST", body: {} });
}

export function approveUpgrade(upgrade: Named, body: { confirm: string }): Promise<void> {
  return ask("upgrades", upgrade, "approve", { method: "POST", body });
}

function ask<T>(section: string, { namespace, name, kind }: Named, part: string, options: RequestOptions): Promise<T> {
  return request([section, namespace, name, ...(part ? [part] : [])], {
    ...options,
    query: { ...options.query, kind },
  });
}
