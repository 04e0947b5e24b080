import type { Database } from "../../shared/database/database.ts";
import { engineMark } from "../../shared/database/kinds.ts";
import { Refusal } from "../../shared/errors.ts";
import type { KubeObject } from "../../shared/kube/kube-client.ts";
import { ENGINE } from "../../shared/resources/annotations.ts";
import { OWN_VERSION } from "../../shared/resources/fields.ts";
import type { Backup } from "../../shared/resources/operations/backup.ts";
import type { Drill } from "../../shared/resources/operations/drill.ts";
import { databaseNamedBy, isOf, targeting } from "../../shared/resources/operations/operation-kinds.ts";
import type { Restore } from "../../shared/resources/operations/restore.ts";
import type { Undo } from "../../shared/resources/operations/undo.ts";
import type { TargetRef } from "../../shared/resources/target-ref.ts";
import type { Run } from "./run.ts";

/**
 * The database that an operation names. One that names a Percona cluster by `targetRef` is given `pxcCluster` too,
 * since a cluster's operations are listed by that field alone.
 */
export async function settleTarget<T extends Backup | Restore | Drill | Undo>(
  run: Run<T>,
): Promise<TargetRef | undefined> {
  const { apiVersion, metadata, spec } = run.object;
  const { pxcCluster, targetRef } = spec ?? {};
  if (!targetRef || apiVersion !== OWN_VERSION) return databaseNamedBy(run.object);
  if (!isOf(run.object, targetRef))
    throw new Refusal("AmbiguousTarget", "spec.pxcCluster and spec.targetRef name two databases. Remove one of them.");
  const settled = targeting(targetRef);
  if (!pxcCluster && "pxcCluster" in settled) {
    const patch = { metadata: { resourceVersion: metadata.resourceVersion }, spec: settled };
    run.object = await run.services.kube.patch(run.kind, metadata, patch);
  }
  return targetRef;
}

/** An operation's served fields. Only Refloat's own kinds have `targetRef`. */
export function withTargetRef({ apiVersion }: KubeObject, fields: readonly string[]): string[] {
  return [...fields, ...(apiVersion === OWN_VERSION ? ["targetRef"] : [])];
}

export async function noteEngine<T extends KubeObject>(run: Run<T>, database: Database): Promise<void> {
  const annotations = engineMark(database);
  if (annotations && run.object.metadata.annotations?.[ENGINE] === undefined) await run.patchMetadata({ annotations });
}
