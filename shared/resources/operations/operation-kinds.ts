import type { Kind, KubeObject } from "../../kube/kube-client.ts";
import { OWN_VERSION } from "../fields.ts";
import { pxcClusterKind } from "../percona/pxc-cluster.ts";
import type { TargetRef } from "../target-ref.ts";
import { BACKUP_KINDS } from "./backup.ts";
import { drillKind } from "./drill.ts";
import { previewKind } from "./preview.ts";
import { RESTORE_KINDS } from "./restore.ts";
import { undoKind } from "./undo.ts";
import { UPGRADE_KINDS } from "./upgrade.ts";

/** Kinds that share a schema and a workflow: upstream's first, then ours. */
const FAMILIES: readonly (readonly Kind[])[] = [
  BACKUP_KINDS,
  RESTORE_KINDS,
  UPGRADE_KINDS,
  [drillKind],
  [undoKind],
  [previewKind],
];

/** The kinds whose objects go through steps once and then end. */
export const OPERATION_KINDS: readonly Kind[] = FAMILIES.flat();

/** The kind itself, and its twin if it has one. */
export function twinsOf<T extends KubeObject>(kind: Kind<T>): readonly Kind<T>[] {
  return (FAMILIES.find((family) => family.includes(kind)) as readonly Kind<T>[] | undefined) ?? [kind];
}

/** The kind that an operation's object is written back under. */
export function kindOf<T extends KubeObject>(object: T): Kind<T> {
  const kind = OPERATION_KINDS.find((candidate) => candidate.kind === object.kind);
  if (!kind) throw new Error(`${object.kind} is not an operation's kind`);
  return kind as Kind<T>;
}

/** Reads the `KIND/NAME` of one of our annotations. */
export function parseReference(text: string | undefined): { kind: string; name: string } | undefined {
  const [, kind, name] = /^(\w+)\/([^/]+)$/.exec(text ?? "") ?? [];
  return kind && name ? { kind, name } : undefined;
}

export function hasEnded({ status }: { status?: { state?: string } }): boolean {
  return status?.state === "Succeeded" || status?.state === "Failed";
}

type Operation = KubeObject & { spec?: { pxcCluster?: string; targetRef?: TargetRef; postgresClusterName?: string } };

/** The database that a backup, a restore or a drill names. Percona's kinds have no `targetRef`. */
export function databaseNamedBy({ apiVersion, spec }: Operation): TargetRef | undefined {
  if (spec?.pxcCluster) return { kind: pxcClusterKind.kind, name: spec.pxcCluster };
  return apiVersion === OWN_VERSION ? spec?.targetRef : undefined;
}

export function isOf(operation: Operation, database: TargetRef | undefined): boolean {
  const target = databaseNamedBy(operation);
  return target?.name === database?.name && target?.kind === database?.kind;
}

/** The part of an operation's spec that names a database. A Percona cluster's operations are listed by `pxcCluster`. */
export function targeting({ kind, name }: TargetRef): { pxcCluster: string } | { targetRef: TargetRef } {
  return kind === pxcClusterKind.kind ? { pxcCluster: name } : { targetRef: { kind, name } };
}

/** `NAMESPACE/NAME` of the database that an operation names. */
export function databaseOfOperation(operation: Operation): string | undefined {
  const name = databaseNamedBy(operation)?.name ?? operation.spec?.postgresClusterName;
  return name && `${operation.metadata.namespace}/${name}`;
}
