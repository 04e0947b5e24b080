import { HOLDING_PREFIX } from "../../../../../shared/engines/holding.ts";
import { quoteName, quoteTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import type { CopiedTables } from "../../../restore/tables.ts";
import type { Session } from "../server/session.ts";
import { collationOf, tableExists } from "./catalog.ts";
import { asideSchema, type Outgoing, type Plan } from "./plan.ts";

/** In the order in which they are written. */
interface Journal {
  /** The rows are complete. */
  plan: Plan;
  /** A swap may have begun, and this is how things were before it. */
  swap: Outgoing;
  /** The tables have their names. */
  placed: true;
  /** Everything else is in place too. */
  receipt: CopiedTables;
}

/** A database of one restore's own on the live server, in which its tables are filled out of sight. It is also the journal. */
export class HoldingSchema {
  readonly name: string;
  private readonly live: Session;
  /** Tells this restore's names from another's. */
  private readonly id: string;

  constructor(live: Session, name: string) {
    this.name = name;
    this.live = live;
    this.id = name.replace(HOLDING_PREFIX, "").slice(0, 8);
  }

  table(index: number): TableName {
    return { schema: this.name, table: `t${index}` };
  }

  /** Where a table gets its triggers before it gets its name. One with triggers cannot change its schema. */
  staged(index: number, { schema }: TableName): TableName {
    return { schema, table: `${HOLDING_PREFIX}${this.id}_${index}` };
  }

  /** A staged table's name once it is complete. It sorts after the final name, which a RENAME therefore locks first. */
  ready(index: number, to: TableName): TableName {
    return { schema: to.schema, table: `${to.table < "~" ? "~" : "\uffee"}${this.staged(index, to).table}` };
  }

  /** Where a live table is kept once it has been replaced. */
  aside({ schema, table }: TableName): TableName {
    return { schema: asideSchema(schema, this.id), table };
  }

  /** Drops whatever an earlier attempt left. */
  async create(): Promise<void> {
    await this.drop();
    await this.live.query(`CREATE DATABASE ${quoteName(this.name)}`);
  }

  /** Each entry is a table with one row, since the account may have no right to update or delete. */
  async write<Entry extends keyof Journal>(entry: Entry, value: Journal[Entry]): Promise<void> {
    const table = quoteTable({ schema: this.name, table: entry });
    await this.live.query(
      `CREATE TABLE IF NOT EXISTS ${table} (id INT PRIMARY KEY, result LONGBLOB NOT NULL) ENGINE = InnoDB`,
    );
    await this.live.query(`INSERT IGNORE INTO ${table} VALUES (1, ?)`, [JSON.stringify(value)]);
  }

  async read<Entry extends keyof Journal>(entry: Entry): Promise<Journal[Entry] | undefined> {
    const name = { schema: this.name, table: entry };
    if (!(await tableExists(this.live, name))) return undefined;
    const text = await this.live.value(`SELECT result FROM ${quoteTable(name)}`);
    return text ? (JSON.parse(text) as Journal[Entry]) : undefined;
  }

  async forget(entry: keyof Journal): Promise<void> {
    await this.live.query(`DROP TABLE IF EXISTS ${quoteTable({ schema: this.name, table: entry })}`);
  }

  /** A missing schema is not dropped, since even DROP IF EXISTS would be a transaction in the binlog. */
  async drop(): Promise<void> {
    if (await schemaExists(this.live, this.name))
      await this.live.query(`DROP DATABASE IF EXISTS ${quoteName(this.name)}`);
  }
}

export async function schemaExists(session: Session, schema: string): Promise<boolean> {
  return (await collationOf(session, schema)) !== "";
}
