import { z } from "zod";
import type { CommitEvent, RowOperation, WalEvent } from "./wal-records.ts";
import type { WalRecord } from "./wal-scanner.ts";

const count = z.number().int().nonnegative();

/** What a transaction has done so far. By file, `rows` has how many it inserted, updated and deleted. */
const tallySchema = z.object({
  first: count,
  rows: z.record(z.string(), z.tuple([count, count, count])),
  droppedDatabase: z.string().optional(),
});

/** A file's table. One without a name is no user's table: an index, a TOAST table or a catalog. */
export const relationSchema = z.object({
  name: z.string().optional(),
  /** The partitioned table that it belongs to. */
  root: z.string().optional(),
  /** The file is the database's `pg_class`, `pg_attribute` or `pg_namespace`. */
  isClass: z.literal(true).optional(),
  isAttribute: z.literal(true).optional(),
  isNamespace: z.literal(true).optional(),
  /** For a dropped database: its tables' names, unless it had very many. */
  tables: z.array(z.string()).optional(),
  /** The table had ceased to exist when its file went. With `root` or `schema`, so had that. */
  gone: z.enum(["table", "root", "schema"]).optional(),
});

/** What lets one segment of WAL be searched alone. It is as private as the rows. */
export const walNotesSchema = z.object({
  /** By their ids, the transactions that were open at its start. */
  open: z.record(z.string(), tallySchema),
  /** From each LSN on: what the files were that it names, by its OID alone each database, and as `DATABASE/oOID` each altered table. */
  names: z.array(z.tuple([count, z.record(z.string(), relationSchema)])),
  restorePoints: z.array(z.string()),
});

export type Tally = z.infer<typeof tallySchema>;
export type Relation = z.infer<typeof relationSchema>;
export type WalNotes = z.infer<typeof walNotesSchema>;

/** A segment's facts that anyone who reads its header may know. */
export const walFactsSchema = z.object({
  systemId: z.string(),
  /** PostgreSQL's own timeline number. */
  timeline: count,
  version: count,
  segmentBytes: count,
  /** The end of the last commit before the segment, as far as its writer knew one. */
  committed: count,
  /** Its last record, by which a server is shown to have the same WAL. */
  last: z.object({ start: count, crc: count }),
  /** The lowest and the highest id that commits in it. */
  xids: z.tuple([count, count]).optional(),
});

export type WalFacts = z.infer<typeof walFactsSchema>;

/** Where the notes name a table that a commit has altered, which it gives by its OID and not by its file. */
export function alteredKey(relation: string): string {
  return relation.replace("/", "/o");
}

/** Bounds the notes. A transaction in more subtransactions than this may be counted short. */
const MOST_CARRIED = 2000;

/** Counts what each transaction does, until it ends. */
export class Tallies {
  readonly #open: Map<number, Tally>;

  constructor(open: WalNotes["open"] = {}) {
    this.#open = new Map(Object.entries(structuredClone(open)).map(([xid, tally]) => [Number(xid), tally]));
  }

  /** Returns a transaction's whole tally at its commit. */
  take(event: WalEvent, lsn: number): Tally | undefined {
    if (event.kind === "rows") add(this.#of(event.xid, lsn), event.file, event.operation, event.count);
    else if (event.kind === "dropDatabase") this.#of(event.xid, lsn).droppedDatabase = event.database;
    else if (event.kind === "abort") for (const xid of [event.xid, ...event.subxids]) this.#open.delete(xid);
    else if (event.kind === "running") {
      // A crash ends transactions without a record. Ids wrap around.
      for (const xid of this.#open.keys()) if (((xid - event.oldestXid) | 0) < 0) this.#open.delete(xid);
    } else if (event.kind === "commit") return this.#end(event, lsn);
    return undefined;
  }

  snapshot(): WalNotes["open"] {
    return structuredClone(Object.fromEntries([...this.#open].slice(0, MOST_CARRIED)));
  }

  #end({ xid, subxids }: CommitEvent, lsn: number): Tally {
    const whole = this.#of(xid, lsn);
    for (const subxid of subxids) {
      for (const [file, counts] of Object.entries(this.#open.get(subxid)?.rows ?? {}))
        for (const operation of [0, 1, 2] as const) add(whole, file, operation, counts[operation]);
      this.#open.delete(subxid);
    }
    this.#open.delete(xid);
    return whole;
  }

  #of(xid: number, first: number): Tally {
    const tally = this.#open.get(xid) ?? { first, rows: {} };
    this.#open.set(xid, tally);
    return tally;
  }
}

function add({ rows }: Tally, file: string, operation: RowOperation, count: number): void {
  rows[file] ??= [0, 0, 0];
  rows[file][operation] += count;
}

/**
 * Where the WAL is cut to leave a transaction out. DROP DATABASE deletes its files before it commits, so all of that
 * one must be left out.
 */
export function lsnBefore({ first, droppedDatabase }: Tally, commit: WalRecord): number {
  return droppedDatabase ? first : commit.start;
}
