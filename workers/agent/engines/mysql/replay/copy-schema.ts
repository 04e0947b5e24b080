import { namesIn } from "../../../../../shared/engines/mysql/binlog/logged-sql.ts";
import { quoteTable, SYSTEM_SCHEMAS, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import { listTables } from "../server/contents.ts";
import type { Session } from "../server/session.ts";

/** What the replay's checks know of a table. */
export interface Shape {
  /** In the order of the row events' columns. */
  columns: Column[];
  /** The indexes in `columns` of the primary key's columns, or of those of the unique key that stands in for it. */
  key: number[];
}

export interface Column {
  name: string;
  /** Such as `int unsigned`, with the collation if it has one. */
  type: string;
}

/** A foreign key whose child rows follow their parent. The binlog has no events for what it does. */
export interface Cascade {
  parent: TableName;
  child: TableName;
  parentColumns: string[];
  childColumns: string[];
  onDelete?: "DELETE" | "UPDATE";
  onUpdate?: "UPDATE";
}

/** The names that a statement can use, in lower case. */
export interface Names {
  tables: Map<string, TableName[]>;
  /** Views, routines and tables with triggers, each with the names that its definition uses. */
  indirect: Map<string, Set<string>>;
}

const COLUMNS = `SELECT column_name AS name, CONCAT_WS(' ', column_type, collation_name) AS type, column_key AS role
  FROM information_schema.columns WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position`;
const RULES = `SELECT constraint_schema AS \`schema\`, table_name AS \`table\`, constraint_name AS name,
    delete_rule AS onDelete, update_rule AS onUpdate
  FROM information_schema.referential_constraints
  WHERE delete_rule NOT IN ('RESTRICT', 'NO ACTION') OR update_rule NOT IN ('RESTRICT', 'NO ACTION')`;
const REFERENCES = `SELECT referenced_table_schema AS \`schema\`, referenced_table_name AS \`table\`,
    referenced_column_name AS parent, column_name AS child
  FROM information_schema.key_column_usage
  WHERE table_schema = ? AND table_name = ? AND constraint_name = ? AND referenced_table_name IS NOT NULL`;
const INDIRECT = `SELECT table_name AS name, view_definition AS body FROM information_schema.views WHERE table_schema NOT IN (?)
  UNION ALL SELECT routine_name, routine_definition FROM information_schema.routines WHERE routine_schema NOT IN (?)
  UNION ALL SELECT event_object_table, action_statement FROM information_schema.triggers WHERE trigger_schema NOT IN (?)`;
const TRIGGER_TABLES = `SELECT event_object_schema AS \`schema\`, event_object_table AS \`table\`
  FROM information_schema.triggers WHERE LOWER(trigger_name) IN (?)`;

/** The definitions on the server that replays, each read when it is first needed. After DDL, make a new one. */
export class CopySchema {
  private readonly session: Session;
  private readonly shapes = new Map<string, Shape>();
  private knownCascades?: Cascade[];
  private knownNames?: Names;
  private knownMerges?: Set<string>;

  constructor(session: Session) {
    this.session = session;
  }

  async shape(name: TableName): Promise<Shape> {
    const known = this.shapes.get(quoteTable(name));
    if (known) return known;
    const rows = await this.session.query<Column & { role: string }>(COLUMNS, [name.schema, name.table]);
    const shape = { columns: rows, key: rows.flatMap(({ role }, place) => (role === "PRI" ? [place] : [])) };
    this.shapes.set(quoteTable(name), shape);
    return shape;
  }

  async cascades(): Promise<Cascade[]> {
    if (this.knownCascades) return this.knownCascades;
    const cascades: Cascade[] = [];
    const rules = await this.session.query<TableName & Record<"name" | "onDelete" | "onUpdate", string>>(RULES);
    for (const { schema, table, name, onDelete, onUpdate } of rules) {
      const columns = await this.session.query<TableName & { parent: string; child: string }>(REFERENCES, [
        schema,
        table,
        name,
      ]);
      if (!columns[0]) continue;
      const follows = (rule: string): "UPDATE" | undefined => (/CASCADE|SET/.test(rule) ? "UPDATE" : undefined);
      cascades.push({
        parent: { schema: columns[0].schema, table: columns[0].table },
        child: { schema, table },
        parentColumns: columns.map(({ parent }) => parent),
        childColumns: columns.map(({ child }) => child),
        onDelete: onDelete === "CASCADE" ? "DELETE" : follows(onDelete),
        onUpdate: follows(onUpdate),
      });
    }
    this.knownCascades = cascades;
    return cascades;
  }

  async names(): Promise<Names> {
    if (this.knownNames) return this.knownNames;
    const tables = new Map<string, TableName[]>();
    for (const name of await listTables(this.session))
      tables.set(name.table.toLowerCase(), [...(tables.get(name.table.toLowerCase()) ?? []), name]);
    const indirect = new Map<string, Set<string>>();
    for (const { name, body } of await this.session.query(INDIRECT, Array(3).fill(SYSTEM_SCHEMAS))) {
      const key = name?.toLowerCase() ?? "";
      indirect.set(key, new Set([...(indirect.get(key) ?? []), ...namesIn(body ?? "")]));
    }
    this.knownNames = { tables, indirect };
    return this.knownNames;
  }

  /** The views, routines and tables with triggers that are among these names, or lead to one. */
  async reaching(names: string[]): Promise<Set<string>> {
    const { indirect } = await this.names();
    const reached = new Set(names.map((name) => name.toLowerCase()));
    // The set grows as it is walked.
    for (const target of reached) for (const [name, used] of indirect) if (used.has(target)) reached.add(name);
    return new Set([...reached].filter((name) => indirect.has(name)));
  }

  /** A MERGE table's rows are other tables', and the binlog does not say whose. */
  async isMerge(name: TableName): Promise<boolean> {
    this.knownMerges ??= new Set((await listTables(this.session, ["MRG_MYISAM"])).map(quoteTable));
    return this.knownMerges.has(quoteTable(name));
  }

  tablesOfTriggers(names: Iterable<string>): Promise<TableName[]> {
    return this.session.query<TableName>(TRIGGER_TABLES, [[...names]]);
  }
}
