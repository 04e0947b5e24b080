import type { Change } from "../../../shared/database/history/find.ts";
import { overlaps, parseTablePattern, showTablePattern } from "../../../shared/engines/mysql/binlog/table-pattern.ts";
import { SYSTEM_SCHEMAS, showName } from "../../../shared/engines/mysql/table-name.ts";
import { covers, parseRelation } from "../../../shared/engines/postgres/relation-name.ts";
import { GtidSet } from "../../../shared/recovery/gtid-set.ts";

/** The accident, and the arguments of the commands that mend it, the gentlest first. */
export interface Rescue {
  change: Change;
  undo?: string[];
  /** A dropped schema or dropped tables, under their own names. */
  inPlace?: string[];
  tables?: string[];
  /** For a table that is still there. */
  replace?: string[];
  /** Shows a definition that was dropped. */
  look?: string[];
  whole: string[];
}

/** The changes that may be the accident: those that destroyed something, and are in effect if any is. */
export function suspectsAmong(changes: readonly Change[]): Change[] {
  let mended = GtidSet.EMPTY;
  const standing: Change[] = [];
  // A migration, and the swap of a restore, drop a trigger or a routine only to make it again.
  const remade = new Set<string | undefined>();
  for (const change of changes) {
    if (!mended.isEmpty && mended.contains(GtidSet.parse(change.gtid))) continue;
    if (change.undoes && !change.undone) mended = mended.union(GtidSet.parse(change.undoes));
    const isHarm = change.object ? !remade.has(change.object) : change.tables.length > 0;
    if (change.destructive && isHarm) standing.push(change);
    if (change.operation.startsWith("CREATE")) remade.add(change.object);
  }
  const inEffect = standing.filter((change) => !change.undone);
  const suspects = inEffect.length > 0 ? inEffect : standing;
  const [newest] = suspects;
  // PostgreSQL has no `show` by which to tell them apart, so the newest is taken.
  if (newest?.xid !== undefined) return [newest];
  // Rows that were changed before their table was dropped or emptied are not what is missed.
  const isOverruled = (change: Change): boolean =>
    change.kind === "rows" && /^(DROP (TABLE|DATABASE)|TRUNCATE)/.test(newest?.operation ?? "");
  return suspects.filter((change) => !isOverruled(change));
}

export function adviseRescue(database: string, change: Change, searched?: string): Rescue {
  // A number that was given again after a restore is refused, or means the newer transaction.
  const timeline = change.undone || change.repeated ? ["--timeline", change.timeline] : [];
  const whole = ["restore", database, "--before", change.gtid, ...timeline];
  const isMysql = change.xid === undefined;
  const lost = (isMysql ? lostTables : lostRelations)(change, searched);
  const tables = lost.flatMap((table) => ["--table", table]);
  const { database: schema = "" } = parseTablePattern(
    isMysql && change.operation === "DROP DATABASE" ? (change.tables[0] ?? "*") : "*",
  );
  const isGone = isMysql && change.operation === "DROP TABLE" && tables.length > 0;
  return {
    change,
    undo: isMysql && !change.statement && !change.undone ? ["undo", database, change.gtid, ...timeline] : undefined,
    inPlace: schema
      ? [...whole, "--schema", showName(schema)]
      : isGone
        ? [...whole, ...lost.flatMap((table) => ["--table", `${table}=${table}`])]
        : undefined,
    tables: tables.length > 0 ? [...whole, ...tables] : undefined,
    replace:
      isMysql && lost.length > 0 && /^(TRUNCATE|ALTER TABLE)$/.test(change.operation) && !change.created
        ? [...whole, ...tables, "--replace"]
        : undefined,
    look:
      change.object || /VIEW/.test(change.operation) ? ["sql", database, "--at", change.gtid, ...timeline] : undefined,
    whole,
  };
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
