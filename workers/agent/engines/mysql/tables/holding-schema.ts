import {
  quoteName,
  quoteTable,
  showTable,
  type TableCopy,
  type TableName,
} from "../../../../../shared/engines/mysql/table-name.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import type { CopiedTables } from "../../../restore/tables.ts";
import type { Session } from "../server/session.ts";

/**
 * A database of one restore's own on the live server, in which its tables are filled out of sight. It is also the
 * journal: once the receipt has its row the tables are complete, and once they have left they have their names.
 */
export class HoldingSchema {
  readonly name: string;
  private readonly live: Session;
  private readonly receipt: TableName;

  constructor(live: Session, name: string) {
    this.name = name;
    this.live = live;
    this.receipt = { schema: name, table: "receipt" };
  }

  table(index: number): TableName {
    return { schema: this.name, table: `t${index}` };
  }

  /** Drops whatever an earlier attempt left. */
  async create(): Promise<void> {
    await this.drop();
    await this.live.query(`CREATE DATABASE ${quoteName(this.name)}`);
    await this.live.query(
      `CREATE TABLE ${quoteTable(this.receipt)} (id INT PRIMARY KEY, result MEDIUMTEXT NOT NULL) ENGINE = InnoDB`,
    );
  }

  async writeReceipt(result: CopiedTables): Promise<void> {
    await this.live.query(`INSERT INTO ${quoteTable(this.receipt)} VALUES (1, ?)`, [JSON.stringify(result)]);
  }

  async readReceipt(): Promise<CopiedTables | undefined> {
    if (!(await tableExists(this.live, this.receipt))) return undefined;
    const text = await this.live.value(`SELECT result FROM ${quoteTable(this.receipt)}`);
    return text ? (JSON.parse(text) as CopiedTables) : undefined;
  }

  async isPublished(): Promise<boolean> {
    return (await this.readReceipt()) !== undefined && !(await tableExists(this.live, this.table(0)));
  }

  /** One RENAME gives all the tables their names or none, and never replaces a table. */
  async publish(tables: readonly TableCopy[]): Promise<void> {
    if (await this.isPublished()) return;
    const moves = tables.map(({ to }, index) => `${quoteTable(this.table(index))} TO ${quoteTable(to)}`);
    try {
      await this.live.query(`RENAME TABLE ${moves.join(", ")}`);
    } catch (error) {
      // The server may still have been running the RENAME of a task that was killed.
      if (await this.isPublished()) return;
      await refuseTakenNames(this.live, tables);
      throw error;
    }
  }

  /** A missing schema is not dropped, since even DROP IF EXISTS would be a transaction in the binlog. */
  async drop(): Promise<void> {
    if (await schemaExists(this.live, this.name))
      await this.live.query(`DROP DATABASE IF EXISTS ${quoteName(this.name)}`);
  }
}

export async function refuseTakenNames(live: Session, tables: readonly TableCopy[]): Promise<void> {
  for (const [index, { to }] of tables.entries()) {
    if (!(await tableExists(live, to))) continue;
    throw new Refusal(
      "TableExists",
      `The database already has ${showTable(to)}, and a restore never replaces a table. Set spec.tables[${index}].as to a free name.`,
    );
  }
}

export async function schemaExists(session: Session, schema: string): Promise<boolean> {
  return Boolean(await session.value("SELECT 1 FROM information_schema.schemata WHERE schema_name = ?", [schema]));
}

async function tableExists(session: Session, { schema, table }: TableName): Promise<boolean> {
  const sql = "SELECT 1 FROM information_schema.tables WHERE table_schema = ? AND table_name = ?";
  return Boolean(await session.value(sql, [schema, table]));
}
