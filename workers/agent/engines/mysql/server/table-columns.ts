import type { Column, TableColumns } from "../../../../../shared/engines/mysql/rows/columns.ts";
import { quoteTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import { QUERY_TIMEOUT_MS, type Row, type Session } from "./session.ts";

export interface ServerColumn extends Column {
  collation?: string;
  nullable: boolean;
  /** As information_schema gives it, which for MariaDB is SQL. */
  default?: string;
  extra: string;
  generated: boolean;
  expression: string;
}

export interface Index {
  name: string;
  unique: boolean;
  hash: boolean;
  /** A part that is an expression has the place -1. */
  parts: { column: number; prefix?: number }[];
}

export interface ServerTable extends TableColumns {
  columns: ServerColumn[];
  indexes: Index[];
  /** The index of `key`. */
  keyName?: string;
}

/** Undefined if there is no such table. */
export async function readTableColumns(session: Session, name: TableName): Promise<ServerTable | undefined> {
  const rows = await session.query(
    `SELECT column_name AS name, column_type AS type, character_set_name AS charset, collation_name AS collated,
       character_octet_length AS bytes, is_nullable AS nullable, column_default AS preset, extra AS extra,
       generation_expression AS expression
     FROM information_schema.columns WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position`,
    [name.schema, name.table],
    QUERY_TIMEOUT_MS,
  );
  if (rows.length === 0) return undefined;
  const columns = rows.map(columnOf);
  const indexes = new Map<string, Index>();
  // This lists them in the server's own order, in which the first that fits stands in for a primary key.
  for (const part of await session.query(`SHOW INDEX FROM ${quoteTable(name)}`, [], QUERY_TIMEOUT_MS)) {
    const own = { name: part.Key_name ?? "", unique: part.Non_unique === "0", hash: part.Index_type === "HASH" };
    const index = indexes.get(own.name) ?? { ...own, parts: [] };
    const column = columns.findIndex((one) => one.name === part.Column_name);
    index.parts.push({ column, prefix: Number(part.Sub_part) || undefined });
    indexes.set(own.name, index);
  }
  const unique = [...indexes.values()].filter((index) => index.unique);
  const key =
    indexes.get("PRIMARY") ??
    unique.find(({ hash, parts }) => !hash && parts.every(({ column }) => columns[column]?.nullable === false));
  return {
    schema: name.schema,
    table: name.table,
    columns,
    key: key?.parts.map(({ column }) => column) ?? [],
    keyName: key?.name,
    hashes: unique.filter(({ hash }) => hash).length || undefined,
    indexes: [...indexes.values()],
  };
}

function columnOf(row: Row): ServerColumn {
  const type = row.type ?? "";
  return {
    name: row.name ?? "",
    type,
    charset: row.charset ?? undefined,
    bytes: /^(var)?(char|binary)/.test(type) ? Number(row.bytes) : undefined,
    collation: row.collated ?? undefined,
    nullable: row.nullable === "YES",
    default: row.preset ?? undefined,
    extra: row.extra ?? "",
    generated: Boolean(row.expression),
    expression: row.expression ?? "",
  };
}
