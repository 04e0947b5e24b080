import type { OperationType } from "../../../shared/api/views.ts";
import { attempt } from "./attempt.ts";
import { OPERATION_TYPES } from "./words.ts";

export const TABS = ["timeline", "backups", "operations", "retention"] as const;
export type Tab = (typeof TABS)[number];

/** An object. The kind tells apart two of one name. */
export interface Named {
  namespace: string;
  name: string;
  kind?: string;
}

export type OperationName = Named & { type: OperationType };

export type Route =
  | { page: "fleet" | "operations" | "clusters" | "unknown" }
  | { page: "queues"; queue?: string }
  | { page: "database"; database: Named; tab?: Tab }
  | { page: "operation"; operation: OperationName };

export const FLEET_LINK = "#/";
export const OPERATIONS_LINK = "#/operations";
export const CLUSTERS_LINK = "#/clusters";

export function queuesLink(queue?: string): string {
  return link(["queues", ...(queue ? [queue] : [])], undefined);
}

export function databaseLink(database: Named, tab?: Tab): string {
  return link(["databases", database.namespace, database.name, ...(tab ? [tab] : [])], database.kind);
}

export function operationLink({ type, namespace, name, kind }: OperationName): string {
  return link([`${type}s`, namespace, name], kind);
}

/** Routes live in the fragment, so the server needs to know none of them. */
export function parseRoute(fragment: string): Route {
  const [path = "", query] = fragment.replace(/^#?\/?/, "").split("?");
  const [section, namespace, name, last] = path
    .split("/")
    .map((part) => attempt(() => decodeURIComponent(part)) ?? part);
  if (!section) return { page: "fleet" };
  if (section === "operations" || section === "clusters") return { page: section };
  if (section === "queues") return { page: section, queue: namespace || undefined };
  if (!namespace || !name || [namespace, name].some((part) => /^\.+$/.test(part))) return { page: "unknown" };
  const named = { namespace, name, kind: new URLSearchParams(query).get("kind") ?? undefined };
  if (section === "databases") return { page: "database", database: named, tab: TABS.find((tab) => tab === last) };
  const type = OPERATION_TYPES.find((known) => `${known}s` === section);
  return type ? { page: "operation", operation: { ...named, type } } : { page: "unknown" };
}

function link(parts: string[], kind: string | undefined): string {
  return `#/${parts.map(encodeURIComponent).join("/")}${kind ? `?kind=${encodeURIComponent(kind)}` : ""}`;
}
