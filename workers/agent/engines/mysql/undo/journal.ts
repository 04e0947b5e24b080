import { quoteName } from "../../../../../shared/engines/mysql/table-name.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import type { UndoCounts } from "../../../../../shared/resources/operations/undo.ts";
import type { Session } from "../server/session.ts";
import { schemaExists } from "../tables/holding-schema.ts";
import type { Finding } from "./judge.ts";

/** Where an undo stands after one batch. */
export interface Entry {
  /** How many steps are done, of `total`. */
  done: number;
  total: number;
  digest: number;
  counts: UndoCounts;
  /** This batch's conflicts, by step. */
  findings: (Pick<Finding, "kind" | "other" | "overwritten"> & { step: number })[];
}

export interface ScriptMark {
  before: string[];
  mark: string;
  after: string;
}

/**
 * A table of one undo's own on the live server. Each batch adds its row in the transaction that writes it, so no batch
 * is applied twice, and the archive shows which transactions were an undo's.
 */
export class Journal {
  readonly #live: Session;
  readonly #schema: string;
  readonly #table: string;

  constructor(live: Session, schema: string) {
    this.#live = live;
    this.#schema = schema;
    this.#table = `${quoteName(schema)}.batches`;
  }

  async create(): Promise<void> {
    if (await this.#exists()) return;
    for (const sql of this.#definition()) await this.#live.query(sql);
  }

  /** For a script, which leaves the same trace in the archive, and no journal. */
  markOf(undoes: string): ScriptMark {
    const mark = `INSERT INTO ${this.#table} VALUES (0, '${GtidSet.parse(undoes)}', '')`;
    return { before: this.#definition(), mark, after: `DROP DATABASE ${quoteName(this.#schema)}` };
  }

  async add(undoes: string, entry: Entry): Promise<void> {
    await this.#live.query(`INSERT INTO ${this.#table} VALUES (?, ?, ?)`, [entry.done, undoes, JSON.stringify(entry)]);
  }

  /** The entry that ends at this step, or else the last. */
  async read(done?: number): Promise<Entry | undefined> {
    if (done === undefined && !(await this.#exists())) return undefined;
    const which = done === undefined ? "ORDER BY done DESC LIMIT 1" : `WHERE done = ${done}`;
    const text = await this.#live.value(`SELECT entry FROM ${this.#table} ${which}`);
    return text ? (JSON.parse(text) as Entry) : undefined;
  }

  async drop(): Promise<void> {
    if (await schemaExists(this.#live, this.#schema))
      await this.#live.query(`DROP DATABASE IF EXISTS ${quoteName(this.#schema)}`);
  }

  #definition(): string[] {
    const columns = "done BIGINT PRIMARY KEY, undoes TEXT NOT NULL, entry LONGTEXT NOT NULL";
    return [
      `CREATE DATABASE IF NOT EXISTS ${quoteName(this.#schema)}`,
      `CREATE TABLE IF NOT EXISTS ${this.#table} (${columns}) ENGINE = InnoDB CHARACTER SET utf8mb4`,
    ];
  }

  async #exists(): Promise<boolean> {
    const sql = "SELECT 1 FROM information_schema.tables WHERE table_schema = ? AND table_name = 'batches'";
    return Boolean(await this.#live.value(sql, [this.#schema]));
  }
}
