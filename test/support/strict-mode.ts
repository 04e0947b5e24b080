// The run-time checks of pxc_strict_mode=ENFORCING, from docs.percona.com/percona-xtradb-cluster/8.4/strict-mode.html,
// as rules on a statement's text.

const DENIED: [what: string, pattern: RegExp][] = [
  ["LOCK TABLES", /^LOCK TABLES?\b/],
  ["GET_LOCK or RELEASE_LOCK", /\b(GET_LOCK|RELEASE_LOCK|RELEASE_ALL_LOCKS) ?\(/],
  ["a lock on flushed tables", /^FLUSH (\w+ )?TABLES? .+ (WITH READ LOCK|FOR EXPORT)\b/],
  ["SERIALIZABLE", /^SET\b.*\bSERIALIZABLE\b/],
  ["CREATE TABLE … AS SELECT", /^CREATE (OR REPLACE )?TABLE\b.*\bSELECT\b/],
  ["DISCARD or IMPORT TABLESPACE", /^ALTER TABLE\b.*\b(DISCARD|IMPORT)\b.*\bTABLESPACE\b/],
  ["an XA transaction", /^XA (START|BEGIN|END|PREPARE|COMMIT|ROLLBACK)\b/],
  ["MyISAM replication", /^SET\b.*\bWSREP_REPLICATE_MYISAM ?= ?'?(ON|1|TRUE)\b/],
  ["a binlog format other than ROW", /^SET\b.*\bBINLOG_FORMAT ?= ?'?(STATEMENT|MIXED)\b/],
  ["logging to tables", /^SET\b.*\bLOG_OUTPUT ?= ?'?TABLE\b(?!,)/],
  ["turning sql_require_primary_key off", /^SET\b.*\bSQL_REQUIRE_PRIMARY_KEY ?= ?'?(OFF|0|FALSE)\b/],
];

const TABLE = /(?:[^ .(]+\.)?([^ .(,;]+)/.source;
const CREATE = new RegExp(`^CREATE (?:OR REPLACE )?TABLE (?:IF NOT EXISTS )?${TABLE} ?(.*)`);
const WRITE = new RegExp(
  `^(?:(?:INSERT|REPLACE)(?: IGNORE)?(?: INTO)?|UPDATE|DELETE FROM|LOAD DATA .*? INTO TABLE) ${TABLE}`,
);
const UPKEEP = new RegExp(`^(?:(?:CHECK|OPTIMIZE|REPAIR|ANALYZE|ALTER) TABLE|TRUNCATE(?: TABLE)?) ${TABLE}`);

/** Judges statements in the order in which they ran. Tables are known by name, from the statements that made them. */
export class StrictMode {
  readonly #keyless = new Set<string>();
  readonly #notInnoDb = new Set<string>();

  /** What ENFORCING denies about it, if anything. */
  denial(statement: string): string | undefined {
    const sql = skeleton(statement);
    const [, created, definition = ""] = CREATE.exec(sql) ?? [];
    if (created && !/^\(? ?LIKE\b/.test(definition)) {
      mark(this.#keyless, created, !definition.includes("PRIMARY KEY"));
      mark(this.#notInnoDb, created, /\bENGINE ?=? ?(?!INNODB\b)\w/.test(definition));
    }
    const denied = DENIED.find(([, pattern]) => pattern.test(sql))?.[0];
    if (denied) return denied;
    const [written = "", maintained = ""] = [WRITE, UPKEEP].map((pattern) => pattern.exec(sql)?.[1]);
    if (this.#keyless.has(created ?? written)) return "a table without a primary key";
    const converts = /\bENGINE ?=? ?INNODB\b/.test(sql);
    if (converts) this.#notInnoDb.delete(maintained);
    return this.#notInnoDb.has(written || maintained) ? "a table that is not InnoDB" : undefined;
  }
}

function mark(set: Set<string>, name: string, isIn: boolean) {
  if (isIn) set.add(name);
  else set.delete(name);
}

/** Upper case, without comments or sentences in quotes, and with each quoted name as one word. */
function skeleton(sql: string): string {
  return sql
    .replace(/'(?:[^'\\]|\\.)*(?:'|$)|`((?:[^`]|``)*)`|\/\*M?!\d*|\/\*.*?\*\/|\*\//gs, (token, name?: string) => {
      if (name !== undefined) return name.replace(/\W|^select$/gi, "_");
      if (!token.startsWith("'")) return " ";
      return /^'[\w,]*'$/.test(token) ? token : "''";
    })
    .replace(/\s+/g, " ")
    .trim()
    .toUpperCase();
}
