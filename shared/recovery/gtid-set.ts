import { formatLsn, isLsn, parseLsn, WAL } from "../engines/postgres/lsn.ts";

/** One transaction. The source is a MySQL UUID, `UUID:TAG`, or the number of a MariaDB domain. In WAL, an LSN. */
export interface Gtid {
  source: string;
  number: number;
}

/** First and last number, both included. */
export type Interval = readonly [number, number];

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
const DOMAIN = /^\d{1,10}$/;
const TAG = /^[a-z_][a-z0-9_]{0,31}$/;
const RANGE = /^(\d+)(?:-(\d+))?$/;
const MARIADB_GTID = /^(\d{1,10})-\d{1,10}-(\d+)$/;

/** An immutable set of transactions, for MySQL's GTIDs and MariaDB's alike, or of the bytes of PostgreSQL's WAL. */
export class GtidSet {
  static readonly EMPTY = new GtidSet(new Map());

  /** Each list is sorted, not empty, and has no intervals that touch. */
  private readonly sources: ReadonlyMap<string, readonly Interval[]>;

  private constructor(sources: ReadonlyMap<string, readonly Interval[]>) {
    this.sources = sources;
  }

  static of(entries: Iterable<readonly [string, Interval]>): GtidSet {
    const sources = new Map<string, Interval[]>();
    for (const [source, interval] of entries) {
      if (interval[0] > interval[1]) continue;
      if (!sources.has(source)) sources.set(source, []);
      sources.get(source)?.push(interval);
    }
    return new GtidSet(new Map([...sources].map(([source, intervals]) => [source, merged(intervals)])));
  }

  /** Reads MySQL's notation, `DOMAIN:1-42`, and MariaDB's `0-1-42` as that one transaction. Throws SyntaxError. */
  static parse(text: string): GtidSet {
    const items = text.toLowerCase().split(",");
    return GtidSet.of(items.map((item) => item.trim()).flatMap((item) => (item ? parseItem(item) : [])));
  }

  /** Reads a server's position, in which MariaDB's `0-1-42` stands for all of domain 0 up to 42. */
  static parsePosition(text: string): GtidSet {
    return GtidSet.parse(
      text.replace(/(^|,)\s*(\d+)-\d+-(\d+)\s*(?=,|$)/g, (_, comma, domain, last) =>
        Number(last) ? `${comma}${domain}:1-${last}` : comma,
      ),
    );
  }

  /** The position of PostgreSQL's WAL at this LSN. */
  static upToLsn(lsn: number): GtidSet {
    return GtidSet.of([[WAL, [1, lsn]]]);
  }

  /** Its size then counts bytes, not transactions. */
  get isWal(): boolean {
    return this.sources.has(WAL);
  }

  get isEmpty(): boolean {
    return this.sources.size === 0;
  }

  /** How many transactions the set holds. */
  get size(): number {
    let size = 0;
    for (const [, [first, last]] of this.entries()) size += last - first + 1;
    return size;
  }

  *entries(): Generator<[string, Interval]> {
    for (const [source, intervals] of this.sources) for (const interval of intervals) yield [source, interval];
  }

  has({ source, number }: Gtid): boolean {
    return this.sources.get(source)?.some(([first, last]) => first <= number && number <= last) ?? false;
  }

  contains(other: GtidSet): boolean {
    return other.minus(this).isEmpty;
  }

  /** Adds a transaction. On MariaDB, whose numbers may leap, it stands for all before it in its domain. */
  advancedTo({ source, number }: Gtid): GtidSet {
    return this.with(source, [source === WAL || DOMAIN.test(source) ? 1 : number, number]);
  }

  with(source: string, interval: Interval): GtidSet {
    return new GtidSet(new Map(this.sources).set(source, merged([...(this.sources.get(source) ?? []), interval])));
  }

  union(other: GtidSet): GtidSet {
    return GtidSet.of([...this.entries(), ...other.entries()]);
  }

  minus(other: GtidSet): GtidSet {
    const rest: [string, Interval][] = [];
    for (const [source, [first, last]] of this.entries()) {
      let next = first;
      for (const [holeFirst, holeLast] of other.sources.get(source) ?? []) {
        if (holeLast < next || holeFirst > last) continue;
        rest.push([source, [next, holeFirst - 1]]);
        next = holeLast + 1;
      }
      rest.push([source, [next, last]]);
    }
    return GtidSet.of(rest);
  }

  intersection(other: GtidSet): GtidSet {
    return this.minus(this.minus(other));
  }

  toString(): string {
    const lsns = ([first, last]: Interval): string => (first > 1 ? `${formatLsn(first - 1)}-` : "") + formatLsn(last);
    if (this.isWal) return (this.sources.get(WAL) ?? []).map(lsns).join(",");
    const range = ([first, last]: Interval): string => (first === last ? `${first}` : `${first}-${last}`);
    const sorted = [...this.sources].sort(([a], [b]) => (a < b ? -1 : 1));
    return sorted.map(([source, intervals]) => [source, ...intervals.map(range)].join(":")).join(",");
  }

  toJSON(): string {
    return this.toString();
  }
}

export function formatGtid({ source, number }: Gtid): string {
  return source === WAL ? formatLsn(number) : `${source}:${number}`;
}

function merged(intervals: Interval[]): Interval[] {
  const result: Interval[] = [];
  for (const interval of intervals.sort((a, b) => a[0] - b[0])) {
    const previous = result.at(-1);
    if (previous && interval[0] <= previous[1] + 1)
      result[result.length - 1] = [previous[0], Math.max(previous[1], interval[1])];
    else result.push(interval);
  }
  return result;
}

function parseItem(item: string): [string, Interval][] {
  const [end = "", start = "0/0"] = item.split("-").reverse();
  if (isLsn(end)) return [[WAL, [parseLsn(start) + 1, parseLsn(end)]]];
  const mariadb = MARIADB_GTID.exec(item);
  const [head = "", ...fields] = mariadb ? mariadb.slice(1) : item.split(":").map((field) => field.trim());
  if (!UUID.test(head) && !DOMAIN.test(head)) throw new SyntaxError(`"${head}" is not a server's UUID`);
  if (!RANGE.test(fields.at(-1) ?? "")) throw new SyntaxError(`"${item}" does not end with a transaction number`);
  const origin = DOMAIN.test(head) ? String(Number(head)) : head;
  let source = origin;
  const entries: [string, Interval][] = [];
  for (const field of fields) {
    if (UUID.test(origin) && TAG.test(field)) source = `${origin}:${field}`;
    else entries.push([source, parseInterval(field)]);
  }
  return entries;
}

function parseInterval(field: string): Interval {
  const [, from, to = from] = RANGE.exec(field) ?? [];
  const [first, last] = [Number(from), Number(to)];
  if (!(first >= 1 && first <= last))
    throw new SyntaxError(`"${field}" is not a number from 1 up, or a rising range of them`);
  if (last >= Number.MAX_SAFE_INTEGER)
    throw new SyntaxError(`"${field}" goes past ${Number.MAX_SAFE_INTEGER - 1}, the highest number supported`);
  return [first, last];
}
