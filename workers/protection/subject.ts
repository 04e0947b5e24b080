import type { Database } from "../../shared/database/database.ts";
import { type DatabaseRef, getDatabase, isBackedUp } from "../../shared/database/kinds.ts";
import { policyAmong } from "../../shared/database/policy.ts";
import { naming } from "../../shared/resources/operations/database-fields.ts";
import { type BackupPolicy, backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import type { Settings } from "../../shared/settings.ts";
import { controlsKind } from "../hosts/host-of.ts";
import type { Services } from "../runtime/run.ts";

/** A database and the policies that name it. Either may be missing. */
export interface Subject {
  ref: DatabaseRef;
  database?: Database;
  /** `database`, if it is of a kind that Refloat backs up. */
  backedUp?: Database;
  /** Refloat runs an archiver for the database. */
  archived: boolean;
  /** Refloat is the object's controller. Otherwise it writes nothing to it, and leaves its `backup.schedule` alone. */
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
    disabledKinds.includes(backupPolicyKind.kind) ? [] : kube.list(backupPolicyKind, naming(ref, "policy")),
  ]);
  const database = found?.leaving ? undefined : found;
  const ours = controlsKind(hosts, ref.kind) && !disabledKinds.includes(ref.kind);
  const policy = policyAmong(policies, ref);
  return {
    ref,
    database,
    backedUp: isBackedUp(ref) ? database : undefined,
    archived: Boolean(database?.archive.enabled && (ours || besideOperator?.archives)),
    ours,
    policy,
    superseded: policies.filter((other) => other !== policy && policyAmong([other], ref)),
  };
}
