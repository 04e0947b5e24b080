import type { Value } from "../../../../../shared/engines/mysql/rows/values.ts";
import { quoteName, quoteTable } from "../../../../../shared/engines/mysql/table-name.ts";
import type { Session } from "../server/session.ts";
import type { Lookup, Probe } from "./constraints.ts";
import type { Locks } from "./live-rows.ts";
import type { LiveColumn } from "./live-table.ts";
import { amongSql, fromServer, literalOf, selectOf } from "./value-sql.ts";

const WEIGHTS_AT_ONCE = 500;
const NO_PAD = /_0900_|_nopad_/;

/** How many live rows have some values, as their collations compare them. It holds what one batch has asked. */
export class LiveCounts {
  readonly #session: Session;
  readonly #locks: Locks;
  /** For each text column of a lookup, each value's weight in its collation. */
  readonly #weights = new Map<string, Map<string, string>>();
  readonly #counts = new Map<string, number>();

  constructor(session: Session, locks: Locks) {
    this.#session = session;
    this.#locks = locks;
  }

  /** The same for all values that are equal to the server. Undefined until they are weighed. */
  nameOf({ lookup, values }: Probe): string | undefined {
    let name = lookup.id;
    for (let at = 0; at < values.length; at++) {
      const value = values[at] as string;
      const folded = lookup.like[at]?.collation
        ? this.#weights.get(`${lookup.id} ${at}`)?.get(value)
        : value.slice(0, lookup.prefixes[at]);
      if (folded === undefined) return undefined;
      name += ` ${folded.length} ${folded}`;
    }
    return name;
  }

  /** Undefined until it is counted. */
  countOf(name: string | undefined): number | undefined {
    return this.#counts.get(name ?? "");
  }

  async weigh(probes: readonly Probe[]): Promise<void> {
    for (const [lookup, tuples] of byLookup(probes)) {
      for (const [at, column] of lookup.like.entries()) {
        if (!column.collation) continue;
        const weights = this.#weights.get(`${lookup.id} ${at}`) ?? new Map<string, string>();
        this.#weights.set(`${lookup.id} ${at}`, weights);
        const unknown = [...new Set(tuples.map((tuple) => tuple[at] as string))].filter((value) => !weights.has(value));
        for (let from = 0; from < unknown.length; from += WEIGHTS_AT_ONCE) {
          const some = unknown.slice(from, from + WEIGHTS_AT_ONCE);
          const all = some.map((value) => `HEX(${weightSql(column, value, lookup.prefixes[at])})`);
          // One column, since the driver compiles a parser for each shape of result.
          const [[text] = []] = await this.#session.cells(`SELECT CONCAT_WS(',', ${all.join(", ")}) AS weights`);
          const found = text?.split(",") ?? [];
          if (found.length !== some.length) throw new Error(`The server gave no weights in ${column.collation}`);
          for (const [place, value] of some.entries()) weights.set(value, found[place] as string);
        }
      }
    }
  }

  /** The probes must have been weighed. */
  async count(probes: readonly Probe[]): Promise<void> {
    const fresh = probes.filter((probe) => {
      const name = this.nameOf(probe) as string;
      return !this.#counts.has(name) && this.#counts.set(name, 0);
    });
    const locksFirst = ([a]: [Lookup, unknown], [b]: [Lookup, unknown]): number => Number(!a.lock) - Number(!b.lock);
    for (const [lookup, tuples] of [...byLookup(fresh)].sort(locksFirst)) {
      const { table, sides, like, prefixes, lock } = lookup;
      const selected = like.map((column, at) => selectOf(column, sides[at] as string));
      const among = prefixes.some(Boolean) ? amongPrefixes(lookup, tuples) : amongSql(sides, like, tuples);
      const rows = await this.#session.cells(
        `SELECT COUNT(*), ${selected.join(", ")} FROM ${quoteTable(table)} WHERE ${among} GROUP BY ${sides.join(", ")} ${lock ? this.#locks[lock] : ""}`,
      );
      const found = rows.map(([count, ...values]) => ({
        lookup,
        values: values.map((value, at) => fromServer(like[at] as LiveColumn, value)),
        count: Number(count),
      }));
      await this.weigh(found);
      for (const probe of found) this.#counts.set(this.nameOf(probe) as string, probe.count);
    }
  }
}

function byLookup(probes: readonly Probe[]): Map<Lookup, Value[][]> {
  const groups = new Map<Lookup, Value[][]>();
  for (const { lookup, values } of probes) {
    if (!groups.has(lookup)) groups.set(lookup, []);
    groups.get(lookup)?.push(values);
  }
  return groups;
}

function prefixSql(column: LiveColumn, value: Value, prefix: number | undefined): string {
  const literal = literalOf(column, value) + (column.collation ? ` COLLATE ${quoteName(column.collation)}` : "");
  return prefix ? `LEFT(${literal}, ${prefix})` : literal;
}

function weightSql(column: LiveColumn, value: string, prefix: number | undefined): string {
  const text = prefixSql(column, value, prefix);
  return `WEIGHT_STRING(${NO_PAD.test(column.collation ?? "") ? text : `RTRIM(${text})`})`;
}

function amongPrefixes({ sides, like, prefixes }: Lookup, tuples: Value[][]): string {
  const rows = tuples.map((tuple) => tuple.map((value, at) => prefixSql(like[at] as LiveColumn, value, prefixes[at])));
  return `(${sides.join(", ")}) IN (${rows.map((row) => `(${row.join(", ")})`).join(",")})`;
}
