import { PROTECTABLE_KINDS } from "../../shared/database/policy.ts";
import { type Condition, withCondition } from "../../shared/kube/conditions.ts";
import type { Kind } from "../../shared/kube/kube-client.ts";
import type { Resource } from "../../shared/resources/fields.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { PROTECTED } from "../../shared/resources/policy/protection.ts";
import { Run, type Services } from "../runtime/run.ts";
import type { Target } from "./target.ts";

type Database = Resource<object, { conditions?: Condition[] }>;

export interface DatabaseChange {
  /** An undefined value removes the annotation. */
  annotation: { name: string; value: string | undefined };
  /** The `Protected` condition, or null to remove it. */
  condition?: Omit<Condition, "lastTransitionTime"> | null;
}

/** The only way by which schedules and protection write to a database's own object. It writes only what differs. */
export async function writeDatabase(services: Services, target: Target, change: DatabaseChange): Promise<void> {
  const kind = PROTECTABLE_KINDS.find((candidate) => candidate.kind === target.ref.kind);
  if (!kind || !target.object || !target.ours) return;
  const run = new Run(services, kind as Kind<Database>, target.object as Database);
  const { annotation, condition } = change;
  if (run.object.metadata.annotations?.[annotation.name] !== annotation.value) {
    await run.patchMetadata({ annotations: { [annotation.name]: annotation.value ?? null } });
  }

  // The first status is the cluster workflow's to write, and that event brings another run.
  const { status } = run.object;
  if (condition === undefined || !status?.conditions) return;
  const others = status.conditions.filter(({ type }) => type !== PROTECTED);
  const own = condition ? withCondition(status.conditions, condition).filter(({ type }) => type === PROTECTED) : [];
  // Percona's conditions are a log, whose last entry tools read as the state.
  await run.setStatus({ ...status, conditions: kind === pxcClusterKind ? [...own, ...others] : [...others, ...own] });
}
