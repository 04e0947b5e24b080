import type { Kind } from "../../shared/kube/kube-client.ts";
import { BACKUP_KINDS } from "../../shared/resources/operations/backup.ts";
import { restoreKind } from "../../shared/resources/operations/restore.ts";
import type { Right } from "../access/reviews.ts";

export function toCreate(kind: Kind, namespace: string): Right {
  return { verb: "create", kind, namespace };
}

export function toList(kinds: readonly Kind[], namespace: string): Right[] {
  return kinds.map((kind) => ({ verb: "list", kind, namespace }));
}

/** A history and a plan tell of the backups of both kinds. */
export function toSeeBackups(namespace: string): Right[] {
  return toList(BACKUP_KINDS, namespace);
}

/** Changes hold SQL, which is the database's data. Whoever may restore its backups can reach that data anyway. */
export function toSeeChanges(namespace: string): Right {
  return toCreate(restoreKind, namespace);
}
