import { parseLsn } from "../../../../shared/engines/postgres/lsn.ts";
import { Refusal } from "../../../../shared/errors.ts";
import { firstFew, kubeTime } from "../../../../shared/format.ts";
import type { Comparison } from "../../../../shared/resources/operations/upgrade.ts";
import { described, type Endpoint } from "../../engines/postgres/session.ts";
import { carryLargeObjects, carryRows, carrySequences, type Pair } from "./carry.ts";
import { compareRows, UNLOCK } from "./compare.ts";
import { type Relation, readContents } from "./contents.ts";
import { onlyRow } from "./links.ts";
import type { Source, SourceDatabase } from "./source.ts";
import type { Touches } from "./wal-watch.ts";

/** What one database's copy lacks, besides what logical replication brings. */
interface Due {
  tables: Relation[];
  sequences: Relation[];
  largeObjects: boolean;
}

export type Pairs = Map<SourceDatabase, Pair>;
/** Runs a wait that must not last for ever. `work` may say what it is waiting for. */
export type Bounded = <T>(what: string, work: (say: (what: string) => void) => Promise<T>) => Promise<T>;

/** A TRUNCATE or a REFRESH shows even in an older snapshot, so a table that differs is compared again. */
const COMPARISONS = 3;
const CLOSE_MS = 300;
const BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

/** Brings to the copy what logical replication does not, and compares the two. */
export class Sync {
  readonly #source: Source;
  readonly #copy: Endpoint;
  readonly #bounded: Bounded;
  /** By database, the tables of extensions that were updated in the copy, and may differ for that reason. */
  readonly #updated: ReadonlyMap<string, number[]>;
  #isFirst = true;

  constructor(source: Source, copy: Endpoint, updated: ReadonlyMap<string, number[]>, bounded: Bounded) {
    this.#source = source;
    this.#copy = copy;
    this.#updated = updated;
    this.#bounded = bounded;
  }

  async withPairs<T>(use: (pairs: Pairs) => Promise<T>): Promise<T> {
    const { links, endpoint, databases } = this.#source;
    const pairs: Pairs = new Map();
    try {
      for (const database of databases) {
        const live = await links.open(endpoint, database.name);
        pairs.set(database, { live, copy: await links.open(this.#copy, database.name) });
      }
      return await use(pairs);
    } finally {
      for (const { live, copy } of pairs.values()) for (const link of [live, copy]) link.close();
    }
  }

  /** Returns once the copy is a moment behind. */
  catchUp(): Promise<void> {
    return this.#bounded("the copy to catch up", async () => {
      for (let tookMs = Number.POSITIVE_INFINITY; tookMs > CLOSE_MS; ) {
        const [start, { lsn }] = [performance.now(), await this.#source.mark()];
        await Promise.all(this.#source.relays.map((relay) => relay.reach(lsn)));
        tookMs = performance.now() - start;
      }
    });
  }

  /** Carries all that has changed since the last round, while the server takes writes. */
  async round(): Promise<void> {
    const touches = await this.#begin();
    for (const database of this.#source.databases) {
      await this.#withPair(database, async (pair) => {
        const due = await this.#dueIn(database, pair, touches);
        await this.#atOnePosition(database, pair, due, async () => {});
      });
    }
    this.#isFirst = false;
  }

  /** A round in which each database's tables are also compared, row by row, at one position. */
  async compare(): Promise<Comparison> {
    const compared = { tables: 0, rows: 0 };
    const left = new Map<SourceDatabase, Set<number>>();
    for (let tries = 1; ; tries++) {
      const touches = await this.#begin();
      const differing: string[] = [];
      for (const database of this.#source.databases) {
        await this.#withPair(database, async (pair) => {
          const due = await this.#dueIn(database, pair, touches);
          const exempt = new Set(this.#updated.get(database.name));
          const tables = database.contents.relations.filter(
            ({ oid, carriage, isPopulated }) =>
              carriage !== "sequence" && isPopulated && !exempt.has(oid) && (left.get(database)?.has(oid) ?? true),
          );
          // Its updates between the round's start and the position would show as a difference.
          const loose = tries > 1 ? tables.filter(({ carriage }) => carriage !== "keyed") : [];
          due.tables = [...new Set([...due.tables, ...loose])];
          const found = await this.#atOnePosition(database, pair, due, () => compareRows(pair, tables));
          compared.tables += tables.length - found.differing.length;
          compared.rows += found.rows;
          left.set(database, new Set(found.differing.map(({ oid }) => oid)));
          differing.push(...found.differing.map(({ name }) => described({ name, database: database.name })));
        });
      }
      this.#isFirst = false;
      if (differing.length === 0) return { ...compared, at: kubeTime(new Date()) };
      if (tries < COMPARISONS) continue;
      const what = `At the same position, the copy has other rows than the live server in ${firstFew(differing)}.`;
      throw new Refusal("DataDiffers", `${what} Upgrade without spec.online, which keeps the tables' files.`);
    }
  }

  /** The last round. No client is connected, and the copy has applied every commit before `lsn`. */
  async finish(pairs: Pairs, lsn: number): Promise<void> {
    const touches = await this.#source.watch.take("sync", lsn);
    await Promise.all(
      [...pairs].map(async ([database, pair]) => {
        const due = await this.#dueIn(database, pair, touches);
        for (const table of due.tables) await carryRows(pair, table);
        if (due.largeObjects) await carryLargeObjects(pair);
        await carrySequences(pair, due.sequences);
      }),
    );
  }

  /** Whatever is written after this shows in the next round's touches, and whatever was written before it can be read. */
  async #begin(): Promise<Touches> {
    const source = this.#source;
    const touches = await source.watch.take("sync", (await source.mark()).lsn);
    // A sequence writes WAL only for every 32nd value, but always for its first after a checkpoint.
    await source.control.query("CHECKPOINT");
    await this.#bounded("open transactions to end", (say) => source.awaitTransactions((open) => say(`${open} to end`)));
    await source.requireSameServer();
    return touches;
  }

  async #dueIn(database: SourceDatabase, { live }: Pair, { written, altered }: Touches): Promise<Due> {
    const before = database.contents;
    if (this.#isFirst || before.catalogFiles.some((file) => written.has(file))) {
      database.contents = await readContents(live.query);
      await this.#source.requireSameSchema(database, live.query);
    }
    const { relations, largeObjectFiles } = database.contents;
    const known = before === database.contents ? undefined : new Set(before.relations.map(({ file }) => file));
    const isDue = ({ carriage, file, isLogged }: Relation): boolean =>
      carriage !== "keyed" &&
      (!isLogged ||
        known?.has(file) === false ||
        (carriage === "keyless" ? altered : written).has(file) ||
        // Recovery has set each sequence of the copy ahead.
        (carriage === "sequence" && this.#isFirst));
    const due = relations.filter(isDue);
    return {
      tables: due.filter(({ carriage }) => carriage !== "sequence"),
      sequences: due.filter(({ carriage }) => carriage === "sequence"),
      largeObjects: largeObjectFiles.some((file) => written.has(file) || !before.largeObjectFiles.includes(file)),
    };
  }

  /** Stops the copy exactly where a snapshot of the live server stands, carries what is due, and gives `read` both. */
  async #atOnePosition<T>(database: SourceDatabase, pair: Pair, due: Due, read: () => Promise<T>): Promise<T> {
    const { live, copy } = pair;
    const { relay } = database;
    const { links, endpoint, slots } = this.#source;
    await live.query(BEGIN);
    if (relay) {
      relay.stopAt(0);
      const atSnapshot = async (sender: Pair["live"]): Promise<number> => {
        const slot = await onlyRow<{ consistent_point: string; snapshot_name: string }>(
          sender,
          `CREATE_REPLICATION_SLOT ${slots}_now TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT`,
        );
        await live.query(`SET TRANSACTION SNAPSHOT '${slot.snapshot_name}'`);
        await sender.query(`DROP_REPLICATION_SLOT ${slots}_now`);
        return parseLsn(slot.consistent_point);
      };
      const lsn = await this.#bounded("open transactions to end", () =>
        links.with(endpoint, database.name, atSnapshot, { replication: "database" }),
      );
      relay.stopAt(lsn);
      await this.#bounded("the copy to catch up", () => relay.reach(lsn));
    }
    await live.query("SAVEPOINT unlocked");
    for (const table of due.tables) await carryRows(pair, table).then(() => live.query(UNLOCK));
    if (due.largeObjects) await carryLargeObjects(pair);
    await copy.query(`${BEGIN}; SELECT; SAVEPOINT unlocked`);
    relay?.stopAt(Number.POSITIVE_INFINITY);
    const result = await read();
    await Promise.all([live.query("ROLLBACK"), copy.query("ROLLBACK")]);
    // Only now, since the copy restarts a sequence when it applies a TRUNCATE.
    await carrySequences(pair, due.sequences);
    return result;
  }

  #withPair<T>({ name }: SourceDatabase, use: (pair: Pair) => Promise<T>): Promise<T> {
    const { links, endpoint } = this.#source;
    return links.with(endpoint, name, (live) => links.with(this.#copy, name, (copy) => use({ live, copy })));
  }
}
