import { z } from "zod";
import type { Family } from "../../../shared/database/database.ts";
import { type Copy, parseCopies } from "../../../shared/engines/copies.ts";
import { Refusal } from "../../../shared/errors.ts";
import { readAnnotation } from "../../../shared/kube/read-annotation.ts";
import { type Restore, restoreKind } from "../../../shared/resources/operations/restore.ts";

const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";
const appliedSchema = z.object({ spec: z.record(z.string(), z.unknown()) });

/**
 * Undefined only for a request to replace the whole database. Any sign that tables were meant is refused instead,
 * also where the field was dropped on its way and only kubectl's record of the manifest still has it.
 */
export function requestedTables(restore: Restore, family: Family = "mysql"): Copy[] | undefined {
  const { spec = {} } = restore;
  const applied = readAnnotation(restore, LAST_APPLIED, appliedSchema)?.spec;
  const isOurs = restore.kind === restoreKind.kind;
  if (isOurs && spec.tables !== undefined) return parseCopies(family, spec.tables, spec.replace);
  const sign = tablesField(spec, "spec") ?? tablesField(applied, "spec");
  if (!sign) return undefined;
  const mend = isOurs
    ? "List the tables in spec.tables"
    : `Only kind ${restoreKind.kind} of ${restoreKind.apiVersion} takes spec.tables. Use that kind`;
  throw new Refusal(
    "InvalidTables",
    `${sign} names no tables here, so this restore would replace the whole database. ${mend}, or remove the field.`,
  );
}

function tablesField(block: unknown, path: string): string | undefined {
  if (typeof block !== "object" || block === null || Array.isArray(block)) return undefined;
  for (const [name, value] of Object.entries(block)) {
    const found = /^(tables?|schemas?|replace)$/i.test(name)
      ? `${path}.${name}`
      : tablesField(value, `${path}.${name}`);
    if (found) return found;
  }
  return undefined;
}
