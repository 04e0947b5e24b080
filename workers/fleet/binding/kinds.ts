import type { Kind } from "../../../shared/kube/kube-client.ts";
import { postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import { OPERATION_KINDS } from "../../../shared/resources/operations/operation-kinds.ts";
import { pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";

export type Typed = Pick<Kind, "apiVersion" | "kind">;

const DATABASE_KINDS = [pxcClusterKind, postgresClusterKind];
const SERVED_KINDS = [...DATABASE_KINDS, ...OPERATION_KINDS, backupPolicyKind];
const BUILT_IN_GROUPS = ["", "apps", "batch"];

export function groupOf({ apiVersion }: Typed): string {
  return apiVersion.includes("/") ? apiVersion.slice(0, apiVersion.indexOf("/")) : "";
}

/** `Kind.group`, or the kind alone in the core group. */
export function fullName(object: Typed): string {
  return [object.kind, groupOf(object)].filter(Boolean).join(".");
}

/** In any version. The name alone would not do: other projects have a Backup too. */
export function isAmong(object: Typed, kinds: readonly Kind[]): boolean {
  return kinds.some((kind) => fullName(kind) === fullName(object));
}

export function isDatabase(object: Typed): boolean {
  return isAmong(object, DATABASE_KINDS);
}

export function isOperation(object: Typed): boolean {
  return isAmong(object, OPERATION_KINDS);
}

/** Whether Refloat has a workflow for this kind. */
export function isServedKind(object: Typed): boolean {
  return isAmong(object, SERVED_KINDS);
}

/** A name without a group stands for one of Refloat's kinds, or for one in the core, `apps` or `batch` group. */
export function isAllowed(object: Typed, allowed: readonly string[]): boolean {
  const needsNoGroup = isServedKind(object) || BUILT_IN_GROUPS.includes(groupOf(object));
  return allowed.includes(fullName(object)) || (needsNoGroup && allowed.includes(object.kind));
}
