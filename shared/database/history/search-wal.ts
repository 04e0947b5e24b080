import { setImmediate as nextTurn } from "node:timers/promises";
import { formatLsn, WAL } from "../../engines/postgres/lsn.ts";
import { covers, parseRelation } from "../../engines/postgres/relation-name.ts";
import { scanWal, walFactsOf } from "../../engines/postgres/scan-wal.ts";
import { lsnBefore, type Relation, Tallies, type Tally } from "../../engines/postgres/wal-notes.ts";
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
    const described = describeDrops(event, tally, relations, criteria) ?? describeRows(tally, relations, criteria);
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
  { droppedDatabase, rows }: Tally,
  relations: Record<string, Relation>,
  criteria: Criteria,
): Described | undefined {
  const ddl = (operation: string, tables: string[], destructive = true): Described | undefined => {
    const searched = tables.filter((name) => isSearched({ name }, criteria));
    return searched.length > 0
      ? { kind: "ddl", operation, destructive, tables: [...new Set([...searched, ...tables])] }
      : undefined;
  };
  if (droppedDatabase) return ddl("DROP DATABASE", [relations[droppedDatabase]?.name ?? "*.*.*"]);
  if (dropped.length === 0) return undefined;
  // A rewrite, such as VACUUM FULL, builds a second table and drops it. TRUNCATE only gives a table another file.
  const dropsAny = Object.entries(rows).some(([file, [, , deleted]]) => relations[file]?.isClass && deleted > 0);
  const known = dropped.flatMap((file) => relations[file] ?? []).filter(({ name }) => name);
  const namesOf = (some: Relation[]): string[] =>
    some.map(({ name = "", root = name, gone }) => (gone === "root" ? root : name));
  const [gone, kept] = [known.filter((one) => one.gone), known.filter((one) => !one.gone)];
  const unknown = known.length === 0 ? dropped.filter((file) => !relations[file]).slice(0, 1) : [];
  if (!dropsAny)
    return (
      ddl(
        "TRUNCATE",
        [...kept, ...gone].map(({ name = "" }) => name),
      ) ?? unnamed("TRUNCATE", unknown, relations, criteria)
    );
  return (
    ddl("DROP TABLE", namesOf(gone)) ??
    ddl("REWRITE OR TRUNCATE", namesOf(kept), false) ??
    unnamed("DROP", unknown, relations, criteria)
  );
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
  return !relation || [name, root].some((one) => covers(relation, parseRelation(one), { anyCase: true }));
}
