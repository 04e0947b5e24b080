import { isLsn, WAL } from "../engines/postgres/lsn.ts";
import { Refusal } from "../errors.ts";
import { abridged, formatTime } from "../format.ts";
import { formatGtid, type Gtid, GtidSet } from "./gtid-set.ts";

/** Where a point-in-time restore ends. It is plain JSON, so that it can travel to a task. */
export type RecoveryTarget =
  | { type: "latest" }
  /** Before the first transaction committed at or after this moment, in milliseconds since 1970. */
  | { type: "date"; at: number }
  /** Before this transaction. */
  | { type: "transaction"; gtid: Gtid }
  /** The end of the archive, without this set. */
  | { type: "skip"; gtids: string }
  /** PostgreSQL. The planner looks it up, and goes on with its LSN as a `transaction`. */
  | ({ type: "mark" } & WalMark);

/** Just before the transaction of this id, or the restore point of this name. */
export interface WalMark {
  xid?: number;
  name?: string;
}

/** A target as `spec.pitr` has it. */
export interface Pitr {
  type?: string;
  date?: string;
  gtid?: string;
  name?: string;
}

const DATE = /^(\d{4}-\d{2}-\d{2})[ T](\d{2}:\d{2})(:\d{2}(?:\.\d{1,9})?)? ?(Z|UTC|[+-]\d{2}(?::?\d{2})?)?$/i;
/** The set is kept several times over in annotations, of which an object may have 256 KiB. */
const LONGEST_GTIDS = 8192;
const GTID_EXAMPLE = "3e11fa47-71ca-11e1-9e33-c80aa9429562:42 (MariaDB: 0-1-42)";

export function parseTarget(pitr: Pitr): RecoveryTarget {
  switch (pitr.type?.trim().toLowerCase()) {
    case "latest":
      return { type: "latest" };
    case "date":
      return { type: "date", at: parseDate(pitr.date ?? "") };
    case "transaction":
      return (
        parseWalTarget(pitr.gtid?.trim() ?? "") ?? {
          type: "transaction",
          gtid: oneTransaction(parseGtids(pitr.gtid ?? "")),
        }
      );
    case "point":
      if (pitr.name) return { type: "mark", name: pitr.name };
      throw invalid("spec.pitr.name is empty. Set it to the name that pg_create_restore_point was given.");
    case "skip":
      if (/\/|^\s*\d+\s*$/.test(pitr.gtid ?? ""))
        throw invalid(
          `spec.pitr.gtid "${abridged(pitr.gtid ?? "")}" is malformed. Write it like ${GTID_EXAMPLE}. PostgreSQL's WAL cannot be replayed without a transaction: bring back its table instead.`,
        );
      return { type: "skip", gtids: parseGtids(pitr.gtid ?? "").toString() };
    default:
      throw invalid(
        `spec.pitr.type is "${abridged(pitr.type ?? "")}". Set it to latest, date, transaction, skip or point.`,
      );
  }
}

/** `latest` and `skip` promise the end of history. */
export function isToTheEnd({ type }: RecoveryTarget): boolean {
  return type === "latest" || type === "skip";
}

/** Reads as the end of "Cannot restore to …". */
export function describeTarget(target: RecoveryTarget): string {
  switch (target.type) {
    case "latest":
      return "the latest transaction";
    case "date":
      return formatTime(new Date(target.at));
    case "transaction":
      return `${target.gtid.source === WAL ? "LSN" : "just before transaction"} ${formatGtid(target.gtid)}`;
    case "mark":
      return target.name === undefined
        ? `just before transaction ${target.xid}`
        : `the restore point ${JSON.stringify(abridged(target.name))}`;
    case "skip":
      return `the latest transaction, skipping ${abridged(target.gtids)}`;
  }
}

/** A transaction's id, or an LSN. */
function parseWalTarget(text: string): RecoveryTarget | undefined {
  if (/^\d{1,15}$/.test(text)) return { type: "mark", xid: Number(text) };
  return isLsn(text) ? beforeLsn(parseGtids(text).size) : undefined;
}

export function beforeLsn(number: number): RecoveryTarget {
  return { type: "transaction", gtid: { source: WAL, number } };
}

/** A date without a zone is UTC, whatever the zone of this process. */
function parseDate(text: string): number {
  const [, day, minute, seconds = ":00", zone = "Z"] = DATE.exec(text.trim()) ?? [];
  const offset = /^[+-]/.test(zone) ? `${zone.slice(0, 3)}:${zone.slice(3).replace(":", "") || "00"}` : "Z";
  const at = Date.parse(`${day}T${minute}${seconds}${offset}`);
  // Date.parse turns 30 February into a day of March.
  if (!day || Number.isNaN(at) || !new Date(`${day}T${minute}Z`).toISOString().startsWith(`${day}T${minute}`)) {
    throw invalid(
      `spec.pitr.date "${abridged(text)}" is not a valid date. Write it as YYYY-MM-DD HH:MM:SS in UTC, such as "2026-03-01 12:00:00".`,
    );
  }
  return at;
}

export function parseGtids(text: string, field = "spec.pitr.gtid"): GtidSet {
  if (text.length > LONGEST_GTIDS) {
    const mend = "Join neighbouring numbers into ranges such as UUID:42-45, or name fewer.";
    throw invalid(`${field} has ${text.length} characters, and may have ${LONGEST_GTIDS}. ${mend}`);
  }
  let gtids: GtidSet;
  try {
    gtids = GtidSet.parse(text);
  } catch (error) {
    const problem = abridged((error as Error).message);
    throw invalid(`${field} "${abridged(text)}" is malformed: ${problem}. Write it like ${GTID_EXAMPLE}.`);
  }
  if (gtids.isEmpty) throw invalid(`${field} is empty. Set it to a GTID such as ${GTID_EXAMPLE}.`);
  return gtids;
}

function oneTransaction(gtids: GtidSet): Gtid {
  const [entry] = gtids.entries();
  if (entry && gtids.size === 1) return { source: entry[0], number: entry[1][0] };
  throw invalid(
    `spec.pitr.gtid "${abridged(`${gtids}`)}" names ${gtids.size} transactions. Type "transaction" takes one: the first to leave out. To leave out a set, use type "skip".`,
  );
}

function invalid(message: string): Refusal {
  return new Refusal("InvalidTarget", message);
}
