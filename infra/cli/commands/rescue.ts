import type { Change } from "../../../shared/database/history/find.ts";
import { overlaps, parseTablePattern, showTablePattern } from "../../../shared/engines/mysql/binlog/table-pattern.ts";
import { SYSTEM_SCHEMAS } from "../../../shared/engines/mysql/table-name.ts";
import { covers, parseRelation } from "../../../shared/engines/postgres/relation-name.ts";

/** The likeliest accident, and the arguments of the commands that undo it. */
export interface Rescue {
  change: Change;
  whole: string[];
  tables?: string[];
}

/** Takes the newest change that destroyed data and is still in effect. */
export function adviseRescue(database: string, changes: readonly Change[], searched?: string): Rescue | undefined {
  const harmful = changes.filter(({ destructive, tables }) => destructive && tables.length > 0);
  const change = harmful.find(({ undone }) => !undone) ?? harmful[0];
  if (!change) return undefined;
  // A GTID that was given again after a restore means the newer transaction, and such an LSN is refused.
  const timeline = change.undone || change.repeated ? ["--timeline", change.timeline] : [];
  const whole = ["restore", database, "--before", change.gtid, ...timeline];
  const tables = (change.xid === undefined ? lostTables : lostRelations)(change, searched).flatMap((table) => [
    "--table",
    table,
  ]);
  return { change, whole, tables: tables.length > 0 ? [...whole, ...tables] : undefined };
}

function lostRelations({ tables }: Change, searched: string | undefined): string[] {
  const wanted = searched ? parseRelation(searched) : {};
  const lost = tables.filter((name) => covers(wanted, parseRelation(name), { anyCase: true }));
  // A partition is found under its root's name too.
  return (lost.length > 0 ? lost : tables).filter((name) => name !== "*.*.*");
}

function lostTables({ operation, tables, created = [] }: Change, searched: string | undefined): string[] {
  const wanted = searched ? parseTablePattern(searched) : {};
  return tables
    .filter((name) => !created.includes(name))
    .map(parseTablePattern)
    .filter((name) => overlaps(name, wanted) && !SYSTEM_SCHEMAS.includes(name.database ?? ""))
    .map((name) => ({ ...name, table: name.table ?? wanted.table }))
    .filter(({ table }) => table !== undefined && !/VIEW|SEQUENCE/.test(operation))
    .map(showTablePattern);
}
