import { setImmediate as nextTurn } from "node:timers/promises";
import { HOLDING_PREFIX } from "../../engines/holding.ts";
import { formatLsn, WAL } from "../../engines/postgres/lsn.ts";
import { covers, parseRelation, showRelation } from "../../engines/postgres/relation-name.ts";
import { scanWal, walFactsOf } from "../../engines/postgres/scan-wal.ts";
import { alteredKey, lsnBefore, type Relation, Tallies, type Tally } from "../../engines/postgres/wal-notes.ts";
import { type CommitEvent, ROW_OPERATIONS, readEvent } from "../../engines/postgres/wal-records.ts";
import type { WalRecord } from "../../engines/postgres/wal-scanner.ts";
import { type OpenSegment, readWalNotes, type Segment } from "../../repository/segment.ts";
import type { ObjectStore } from "../../storage/object-store.ts";
import type { Change } from "./changes.ts";
import type { Criteria, SegmentFindings } from "./search-binlog.ts";

type Described = Pick<Change, "kind" | "operation" | "destructive" | "tables" | "rows" | "written">;

/** Reads one segment of WAL for the transactions that meet the criteria. */
export async function searchWal(
  store: ObjectStore,
  segment: Segment,
  open: OpenSegment,
  criteria: Criteria,
  signal: AbortSignal,
): Promise<SegmentFindings> {
  const { version } = walFactsOf(store, segment, open.header);
  const { open: carried, names } = await readWalNotes(store, segment, open.header);
  const tallies = new Tallies(carried);
  const relations: Record<string, Relation> = {};
  const findings: SegmentFindings = { hits: [] };
  const visit = (record: WalRecord): void => {
    const event = readEvent(record, version);
    const tally = event && tallies.take(event, record.start);
    if (!tally || event.kind !== "commit") return;
    findings.firstCommit ??= event.at;
    const at = Math.floor(event.at);
    if (at < criteria.since || at > criteria.until) return;
    while (names[0] && names[0][0] <= record.start) Object.assign(relations, names.shift()?.[1]);
    const described =
      describeDrops(event, tally, relations, criteria) ??
      describeRows(tally, relations, criteria) ??
      describeAlter(event, tally, relations, criteria);
    if (!described) return;
    const change = {
      at: new Date(at).toISOString(),
      gtid: formatLsn(lsnBefore(tally, record)),
      xid: event.xid,
      ...described,
    };
    const transaction = { gtid: { source: WAL, number: record.end } };
    if (findings.hits.push({ transaction, change }) > criteria.limit + 1) findings.hits.shift();
  };
  for await (const _ of scanWal(store, segment, open, visit)) {
    await nextTurn();
    signal.throwIfAborted();
  }
  return findings;
}

function describeDrops(
  { dropped }: CommitEvent,
  tally: Tally,
  relations: Record<string, Relation>,
  criteria: Criteria,
): Described | undefined {
  if (tally.droppedDatabase) {
    const { name = "*.*.*", tables } = relations[tally.droppedDatabase] ?? {};
    const lacksIt = criteria.relation?.table && tables?.every((one) => !isSearched({ name: one }, criteria));
    return lacksIt ? undefined : ddl("DROP DATABASE", [{ name }], criteria);
  }
  if (dropped.length === 0) return undefined;
  const known = dropped.flatMap((file) => relations[file] ?? []).filter(({ name }) => name);
  const [gone, kept] = [known.filter((one) => one.gone), known.filter((one) => !one.gone)];
  const unknown = known.length === 0 ? dropped.filter((file) => !relations[file]).slice(0, 1) : [];
  // A rewrite, such as VACUUM FULL, builds a second table and drops it. TRUNCATE only gives a table another file.
  if (!changes(tally, relations, "isClass", "DELETE"))
    return ddl("TRUNCATE", [...kept, ...gone], criteria) ?? unnamed("TRUNCATE", unknown, relations, criteria);
  // Its tables alone would not come back, without the types and functions that went with them.
  const withSchema = changes(tally, relations, "isNamespace", "DELETE")
    ? gone.filter((one) => one.gone === "schema")
    : [];
  const shown = (one: Relation): string | undefined =>
    withSchema.includes(one)
      ? showRelation({ ...parseRelation(one.name ?? ""), table: undefined })
      : one.gone === "table"
        ? one.name
        : (one.root ?? one.name);
  return (
    ddl(withSchema.length > 0 ? "DROP SCHEMA" : "DROP TABLE", gone, criteria, { shown }) ??
    ddl("REWRITE OR TRUNCATE", kept, criteria, { destructive: false }) ??
    unnamed("DROP", unknown, relations, criteria)
  );
}

/** WAL does not say whether a column was dropped, renamed or otherwise changed. A new relation's columns are no change. */
function describeAlter(
  { altered }: CommitEvent,
  tally: Tally,
  relations: Record<string, Relation>,
  criteria: Criteria,
): Described | undefined {
  if (
    altered.length === 0 ||
    !changes(tally, relations, "isAttribute", "UPDATE") ||
    changes(tally, relations, "isClass", "INSERT")
  )
    return undefined;
  const tables = altered.flatMap((one) => relations[alteredKey(one)] ?? []).filter(({ name }) => name);
  return ddl("ALTER OR DROP COLUMN", tables, criteria, { destructive: false });
}

function ddl(
  operation: string,
  tables: Relation[],
  criteria: Criteria,
  { destructive = true, shown = ({ name }: Relation): string | undefined => name } = {},
): Described | undefined {
  const searched = tables.filter((one) => isSearched(one, criteria));
  if (searched.length === 0) return undefined;
  return {
    kind: "ddl",
    operation,
    destructive,
    tables: [...new Set([...searched, ...tables].flatMap((one) => shown(one) ?? []))],
  };
}

/** Whether a transaction did that to one of the server's catalogs. */
function changes(
  { rows }: Tally,
  relations: Record<string, Relation>,
  catalog: "isClass" | "isAttribute" | "isNamespace",
  operation: (typeof ROW_OPERATIONS)[number],
): boolean {
  const at = ROW_OPERATIONS.indexOf(operation);
  return Object.entries(rows).some(([file, counts]) => relations[file]?.[catalog] && counts[at]);
}

/** A relation that came and went while no archiver ran has no name. It may be any table, so every search lists it. */
function unnamed(
  operation: string,
  [file]: string[],
  relations: Record<string, Relation>,
  criteria: Criteria,
): Described | undefined {
  if (!file || !isSearched(relations[file.split("/")[0] ?? ""] ?? {}, criteria)) return undefined;
  return {
    kind: "ddl",
    operation: `${operation} of an unnamed relation (file ${file})`,
    destructive: true,
    tables: [],
  };
}

function describeRows({ rows }: Tally, relations: Record<string, Relation>, criteria: Criteria): Described | undefined {
  let all = 0;
  for (const file in rows) for (const count of rows[file] ?? []) all += count;
  if (all < criteria.minRows) return undefined;
  const written = Object.entries(rows).flatMap(([file, counts]) => {
    const relation = relations[file] ?? {};
    const table = relation.name;
    if (!table) return [];
    const wanted = isSearched(relation, criteria);
    return ROW_OPERATIONS.flatMap((operation, at) =>
      counts[at] ? [{ table, operation, rows: counts[at], wanted }] : [],
    );
  });
  const searched = written.filter(({ wanted }) => wanted).sort((a, b) => b.rows - a.rows);
  const total = searched.reduce((sum, one) => sum + one.rows, 0);
  if (total < criteria.minRows) return undefined;
  return {
    kind: "rows",
    operation: [...new Set(searched.map(({ operation }) => operation))].join(", "),
    destructive: searched.some(({ operation }) => operation !== "INSERT"),
    tables: [...new Set([...searched, ...written].map(({ table }) => table))],
    rows: total,
    ...(written.length > 1 && { written: written.map(({ wanted, ...one }) => one) }),
  };
}

function isSearched({ name = "*.*.*", root = name }: Relation, { relation }: Criteria): boolean {
  // A database that Refloat is bringing back is filled under a name of its own.
  if (name.startsWith(HOLDING_PREFIX)) return false;
  return !relation || [name, root].some((one) => covers(relation, parseRelation(one), { anyCase: true }));
}
