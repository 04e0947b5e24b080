import { quoteName, quoteTable, showTable, type TableCopy } from "../../../../../shared/engines/mysql/table-name.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { isMariadb } from "../server/roles.ts";
import type { Session } from "../server/session.ts";
import { nextAutoIncrement } from "./catalog.ts";

/** A table as the restored copy has it. */
export interface SourceTable extends TableCopy {
  engine: string;
  nextAutoIncrement?: string;
  /** The quoted column names. Invisible columns are among them, and generated ones are not. */
  columns: string[];
  /** Quoted: the first column of the primary key, if it is an integer. */
  sliceKey?: string;
  hasKey: boolean;
  /** Each quoted column whose default draws on one of MariaDB's sequences, with that default. */
  sequenceDefaults: [column: string, value: string][];
  rowBytes: number;
  dataBytes: number;
  indexBytes: number;
}

/** Other engines keep their rows somewhere else, such as in other tables, or keep none. */
const ENGINES = ["InnoDB", "MyISAM", "Aria"];
const DRAWS_ON_SEQUENCE = /^(?!').*\b(next|last|set)val\(`/s;
const THIS_TABLE = "table_schema = ? AND table_name = ?";

export async function describeTable(copy: Session, names: TableCopy): Promise<SourceTable> {
  const name = [names.from.schema, names.from.table];
  const [table] = await copy.query(
    `SELECT table_type AS type, engine AS engine, avg_row_length AS rowBytes,
       data_length AS dataBytes, index_length AS indexBytes FROM information_schema.tables WHERE ${THIS_TABLE}`,
    name,
  );
  if (!table) {
    throw new Refusal(
      "TableNotFound",
      `The table ${showTable(names.from)} did not exist at that point. Check its name, or choose a point before it was dropped.`,
    );
  }
  if (table.type !== "BASE TABLE" || !ENGINES.includes(table.engine ?? "")) {
    const what = table.type === "BASE TABLE" ? `engine ${table.engine ?? "unknown"}` : `type ${table.type}`;
    throw new Refusal(
      "TableUnsupported",
      `${showTable(names.from)} is of ${what}, and only plain ${ENGINES.join(", ")} tables can be brought back while the database serves. Name only those, or restore the backup into another cluster and take it from there.`,
    );
  }
  const columns = await copy.query<{ name: string; type: string; expression: string | null; value: string | null }>(
    `SELECT column_name AS name, data_type AS type, generation_expression AS expression, column_default AS value
     FROM information_schema.columns WHERE ${THIS_TABLE} ORDER BY ordinal_position`,
    name,
  );
  const key = await copy.value(
    `SELECT column_name FROM information_schema.statistics WHERE ${THIS_TABLE} AND index_name = 'PRIMARY' AND seq_in_index = 1`,
    name,
  );
  const drawing = (await isMariadb(copy)) ? columns.filter(({ value }) => DRAWS_ON_SEQUENCE.test(value ?? "")) : [];
  const isInteger = columns.some(({ name, type }) => name === key && /^(tiny|small|medium|big)?int$/.test(type));
  return {
    ...names,
    engine: table.engine as string,
    nextAutoIncrement: await nextAutoIncrement(copy, names.from),
    sequenceDefaults: drawing.map(({ name, value }) => [quoteName(name), value ?? ""]),
    columns: columns.filter(({ expression }) => !expression).map((column) => quoteName(column.name)),
    sliceKey: isInteger ? quoteName(key) : undefined,
    hasKey: key !== "",
    rowBytes: Number(table.rowBytes),
    dataBytes: Number(table.dataBytes),
    indexBytes: Number(table.indexBytes),
  };
}

const SLICE_BYTES = 256 * 1024 * 1024;
const MOST_SLICE_ROWS = 100_000;

/** Conditions that between them select each row once. A slice is all that the scratch space holds twice. */
export async function* slicesOf(copy: Session, { from, sliceKey, rowBytes }: SourceTable): AsyncGenerator<string> {
  const rows = Math.min(MOST_SLICE_ROWS, Math.ceil(SLICE_BYTES / Math.max(1, rowBytes)));
  let rest = "TRUE";
  while (sliceKey) {
    const last = await copy.value(
      `SELECT ${sliceKey} FROM ${quoteTable(from)} WHERE ${rest} ORDER BY ${sliceKey} LIMIT 1 OFFSET ${rows}`,
    );
    if (last === "") break;
    yield `${rest} AND ${sliceKey} <= ${BigInt(last)}`;
    rest = `${sliceKey} > ${BigInt(last)}`;
  }
  yield rest;
}
