import { type Condition, withCondition } from "../../shared/kube/conditions.ts";
import { PROTECTED } from "../../shared/resources/policy/protection.ts";
import { ownsStatusOf, withOwnConditions } from "../hosts/host-of.ts";
import { DatabaseRun, type Services } from "../runtime/run.ts";
import type { Subject } from "./subject.ts";

export interface DatabaseChange {
  /** An undefined value removes the annotation. */
  annotation: { name: string; value: string | undefined };
  /** The `Protected` condition, or null to remove it. */
  condition?: Omit<Condition, "lastTransitionTime"> | null;
}

/** The only place where schedules and protection write to a database's own object. It writes only what differs. */
export async function writeDatabase(services: Services, subject: Subject, change: DatabaseChange): Promise<void> {
  const { database, ours } = subject;
  if (!database || !ours) return;
  const run = new DatabaseRun(services, database);
  const { annotation, condition } = change;
  if (run.object.metadata.annotations?.[annotation.name] !== annotation.value) {
    await run.patchMetadata({ annotations: { [annotation.name]: annotation.value ?? null } });
  }

  // The first status is the cluster workflow's to write, and that event brings another run.
  const status = run.object.status as { conditions?: Condition[] } | undefined;
  if (condition === undefined || !status?.conditions || !ownsStatusOf(services.hosts, database.kind)) return;
  const others = status.conditions.filter(({ type }) => type !== PROTECTED);
  const own = condition ? withCondition(status.conditions, condition).filter(({ type }) => type === PROTECTED) : [];
  await run.setStatus({ ...status, conditions: withOwnConditions(database, others, own) });
}
