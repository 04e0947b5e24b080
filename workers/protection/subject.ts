import type { Database } from "../../shared/database/database.ts";
import { type DatabaseRef, getDatabase, isBackedUp, wasBackedUp } from "../../shared/database/kinds.ts";
import { policyAmong } from "../../shared/database/policy.ts";
import { naming } from "../../shared/resources/operations/database-fields.ts";
import { type BackupPolicy, backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import type { Settings } from "../../shared/settings.ts";
import { keepsRecordsOn } from "../hosts/host-of.ts";
import type { Services } from "../runtime/run.ts";

/** A database and the policies that name it. Either may be missing. */
export interface Subject {
  ref: DatabaseRef;
  database?: Database;
  /** `database`, if it is of a kind that Refloat backs up. */
  backedUp?: Database;
  /** The database is, or was, of a kind that Refloat backs up. */
  hasBackups: boolean;
  /** Refloat runs an archiver for the database. */
  archived: boolean;
  /** Refloat keeps its records on the object. Otherwise it writes nothing to it, and leaves its `backup.schedule` alone. */
  ours: boolean;
  policy?: BackupPolicy;
  /** Younger policies for the same database, of which only `spec.encryption` counts. */
  superseded: BackupPolicy[];
}

export async function readSubject(
  { kube, hosts, besideOperator }: Services,
  { disabledKinds }: Pick<Settings, "disabledKinds">,
  ref: DatabaseRef,
): Promise<Subject> {
  const [found, policies] = await Promise.all([
    getDatabase(kube, ref),
    disabledKinds.includes(backupPolicyKind.kind) ? [] : kube.list(backupPolicyKind, naming(ref, "target")),
  ]);
  const database = found?.leaving ? undefined : found;
  const ours = keepsRecordsOn(hosts, ref, database) && !disabledKinds.includes(ref.kind);
  const policy = policyAmong(policies, ref);
  const hasBackups = found ? isBackedUp(found) : wasBackedUp(ref, policy);
  // A StatefulSet is nothing to Refloat without a policy.
  const isLetGo = database?.replicated?.hasPolicy === false;
  return {
    ref,
    database,
    hasBackups,
    backedUp: hasBackups && !isLetGo ? database : undefined,
    archived: Boolean(database?.archive.enabled && (ours || besideOperator?.archives)),
    ours,
    policy,
    superseded: policies.filter((other) => other !== policy && policyAmong([other], ref)),
  };
}
