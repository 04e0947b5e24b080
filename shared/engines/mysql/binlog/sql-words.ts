import { nameOf, type Token } from "./sql-tokens.ts";
import type { TablePattern } from "./table-pattern.ts";

const SYNONYMS: Record<string, string | undefined> = { TABLES: "TABLE", SCHEMA: "DATABASE" };

/** A cursor over the tokens of one statement. `database` is the session's default. */
export class SqlWords {
  private readonly tokens: Token[];
  private readonly database: string;
  private at = 0;

  constructor(tokens: Token[], database: string) {
    this.tokens = tokens;
    this.database = database;
  }

  /** Moves on only if the next token is one of these. */
  take(...wanted: string[]): string | undefined {
    const token = this.tokens[this.at];
    // After a dot, even a reserved word is a name.
    if (!token || this.tokens[this.at - 1]?.text === ".") return undefined;
    const word = token.text.toUpperCase();
    const found = wanted.find((one) => one === word || one === SYNONYMS[word]);
    if (found) this.at++;
    return found;
  }

  skipPast(...wanted: string[]): string | undefined {
    for (; this.at < this.tokens.length; this.at++) {
      const found = this.take(...wanted);
      if (found) return found;
    }
    return undefined;
  }

  table(): TablePattern {
    const first = this.name();
    return this.take(".") ? { database: first, table: this.name() } : { database: this.database, table: first };
  }

  /** A database's name. ALTER DATABASE may leave it out, which means the session's default. */
  databaseName(): string {
    return this.take("DEFAULT", "CHARACTER", "CHARSET", "COLLATE", "READ") ? this.database : this.name();
  }

  private name(): string {
    const token = this.tokens[this.at++];
    return token ? nameOf(token) : "";
  }
}
