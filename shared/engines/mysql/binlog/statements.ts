import { type Token, tokenize } from "./sql-tokens.ts";
import { SqlWords } from "./sql-words.ts";
import type { TablePattern } from "./table-pattern.ts";

/** A statement that could be an accident. */
export interface Statement {
  kind: "ddl" | "rows";
  operation: string;
  destructive: boolean;
  tables: TablePattern[];
  /** The trigger, routine or event that it makes, alters or drops. */
  object?: TablePattern;
  /** Each old name with its new one, in order. */
  renames?: [TablePattern, TablePattern][];
  /** Safe to show: it holds no password. */
  text?: string;
}

const LONGEST_TEXT = 300;
/** These make up nearly every statement in a binlog, so they are not even cut into tokens. */
const ROUTINE = /^(BEGIN|COMMIT|ROLLBACK|SAVEPOINT|XA|INSERT|REPLACE)\b/i;
const MAY_HOLD_SECRET = /identified|password|connection|secret/i;
const ACCOUNTS = ["USER", "ROLE", "SERVER"];
const RELATIONS = ["TABLE", "VIEW", "SEQUENCE"];
const OBJECTS = [...ACCOUNTS, ...RELATIONS, "DATABASE", "INDEX", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT"];
/** What ALTER TABLE can drop without losing a value. */
const NOT_DATA = ["INDEX", "KEY", "PRIMARY", "FOREIGN", "CHECK", "CONSTRAINT", "DEFAULT"];

/** Undefined for a statement that changes no definition and empties no table. `database` is the session's default. */
export function classifyStatement(sql: string, database: string): Statement | undefined {
  if (ROUTINE.test(sql)) return undefined;
  const tokens = tokenize(sql);
  const words = new SqlWords(tokens, database);
  // MariaDB: SET STATEMENT variable = value FOR statement.
  while (words.take("SET")) {
    if (words.take("PASSWORD")) return account("SET PASSWORD");
    if (!(words.take("STATEMENT") && words.skipPast("FOR"))) return undefined;
  }
  const found = readStatement(words);
  if (!found || found.private) return found && account(found.operation);
  const hide = found.kind === "rows" || MAY_HOLD_SECRET.test(sql);
  return { ...found, text: shorten(hide ? withoutStrings(tokens) : sql) };
}

type Reading = Omit<Statement, "text"> & { private?: true };

function readStatement(words: SqlWords): Reading | undefined {
  const verb = words.take("CREATE", "ALTER", "DROP", "RENAME", "TRUNCATE", "GRANT", "REVOKE", "DELETE", "UPDATE");
  if (!verb) return undefined;
  if (verb === "GRANT" || verb === "REVOKE") return { ...account(verb), private: true };
  if (verb === "DELETE" || verb === "UPDATE") return readWholeTableChange(verb, words);
  if (verb === "TRUNCATE") {
    words.take("TABLE");
    return { kind: "ddl", operation: verb, destructive: true, tables: [words.table()] };
  }
  const replaces = Boolean(words.take("OR") && words.take("REPLACE"));
  if (words.take("TEMPORARY")) return undefined;
  const object = words.skipPast(...OBJECTS);
  const operation = object ? `${verb} ${object}` : verb;
  if (!object || ACCOUNTS.includes(object)) return { ...account(operation), private: true };
  if (words.take("IF")) words.skipPast("EXISTS");
  const ddl = (tables: TablePattern[], destructive = verb === "DROP" || verb === "RENAME" || replaces): Reading => ({
    kind: "ddl",
    operation,
    destructive,
    tables,
  });
  if (object === "DATABASE") return ddl([{ database: words.databaseName() }]);
  if (object === "INDEX") return ddl(words.skipPast("ON") ? [words.table()] : [], false);
  if (!RELATIONS.includes(object)) {
    const name = words.table();
    const on = object === "TRIGGER" && words.skipPast("ON") ? [words.table()] : [];
    return { ...ddl(on, verb === "DROP" || replaces), object: name };
  }
  const tables = [words.table()];
  if (object === "VIEW" && verb === "ALTER") return ddl(tables, true);
  if (verb === "DROP" || verb === "RENAME") while (words.skipPast(",", "TO")) tables.push(words.table());
  const renames: Statement["renames"] = [];
  for (let at = 1; verb === "RENAME" && at < tables.length; at += 2)
    renames.push([tables[at - 1] ?? {}, tables[at] ?? {}]);
  const found =
    verb === "ALTER" && object === "TABLE" ? ddl(tables, readAlterations(words, tables, renames)) : ddl(tables);
  return renames.length > 0 ? { ...found, renames } : found;
}

/** Adds the other tables that the alterations name. Returns whether one of them loses or moves data. */
function readAlterations(words: SqlWords, tables: TablePattern[], renames: [TablePattern, TablePattern][]): boolean {
  let destructive = false;
  for (;;) {
    const word = words.skipPast("RENAME", "TABLE", "DROP", "TRUNCATE", "DISCARD");
    if (!word) return destructive;
    if (word === "DROP" && words.take(...NOT_DATA)) continue;
    if (word === "RENAME" && words.take("COLUMN", "INDEX", "KEY")) continue;
    if (word === "RENAME") words.take("TO", "AS");
    if (word === "RENAME" || word === "TABLE") tables.push(words.table());
    if (word === "RENAME") renames[0] = [tables[0] ?? {}, tables.at(-1) ?? {}];
    destructive = true;
  }
}

/** A statement that was logged as text has no row count, so only one without a condition is known to be large. */
function readWholeTableChange(verb: string, words: SqlWords): Reading | undefined {
  while (words.take("LOW_PRIORITY", "QUICK", "IGNORE", "FROM"));
  const tables = [words.table()];
  return words.skipPast("WHERE", "LIMIT") ? undefined : { kind: "rows", operation: verb, destructive: true, tables };
}

function account(operation: string): Statement {
  return { kind: "ddl", operation, destructive: /^(DROP|REVOKE)/.test(operation), tables: [] };
}

/** Under NO_BACKSLASH_ESCAPES a string may end elsewhere than it seems to, so all after the first one goes. */
function withoutStrings(tokens: Token[]): string {
  const first = tokens.findIndex(({ kind }) => kind === "string");
  const shown = tokens.slice(0, first < 0 ? LONGEST_TEXT : first).map(({ text }) => text);
  return `${shown.join(" ").replace(/ ?\. ?| (?=[,)])|(?<=\() /g, (gap) => gap.trim())}${first < 0 ? "" : " …"}`;
}

function shorten(sql: string): string {
  const line = sql.replace("/* generated by server */", "").replace(/\s+/g, " ").trim();
  return line.length > LONGEST_TEXT ? `${line.slice(0, LONGEST_TEXT)}…` : line;
}
