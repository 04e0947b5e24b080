import type { DatabaseSync, StatementSync } from "node:sqlite";

const MOST_BYTES = 16 * 1024 * 1024;
/** About what an entry of a Map takes beside its text. */
const ENTRY_BYTES = 100;

/** A map of plain data that moves to a temporary file once it is large. */
export class SpillMap<T> {
  readonly #folder: string;
  readonly #held = new Map<string, string>();
  #bytes = 0;
  #disk?: { database: DatabaseSync; get: StatementSync; set: StatementSync };

  constructor(folder: string) {
    this.#folder = folder;
  }

  get isEmpty(): boolean {
    return this.#held.size === 0 && !this.#disk;
  }

  get(key: string): T | undefined {
    const text = this.#held.get(key) ?? (this.#disk?.get.get(Buffer.from(key))?.value as string | undefined);
    return text === undefined ? undefined : JSON.parse(text);
  }

  setAll(entries: Iterable<[string, T]>): void {
    for (const [key, value] of entries) {
      const text = JSON.stringify(value);
      // A key may be a slice of a whole row event, which only a copy lets go.
      this.#held.set(Buffer.from(key).toString(), text);
      this.#bytes += key.length + text.length + ENTRY_BYTES;
    }
    if (this.#bytes > MOST_BYTES) this.#spill();
  }

  close(): void {
    this.#disk?.database.close();
  }

  #spill(): void {
    this.#disk ??= this.#open();
    const { database, set } = this.#disk;
    database.exec("BEGIN");
    for (const [key, text] of this.#held) set.run(Buffer.from(key), text);
    database.exec("COMMIT");
    this.#held.clear();
    this.#bytes = 0;
  }

  #open(): { database: DatabaseSync; get: StatementSync; set: StatementSync } {
    // SQLite makes a database without a name in this folder, and unlinks it at once.
    process.env.SQLITE_TMPDIR = this.#folder;
    const database = new (process.getBuiltinModule("node:sqlite").DatabaseSync)("");
    database.exec(
      "PRAGMA journal_mode = OFF; PRAGMA cache_size = -16384; CREATE TABLE map (key PRIMARY KEY, value) WITHOUT ROWID",
    );
    return {
      database,
      get: database.prepare("SELECT value FROM map WHERE key = ?"),
      set: database.prepare("REPLACE INTO map VALUES (?, ?)"),
    };
  }
}
