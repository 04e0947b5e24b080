import { z } from "zod";
import { type ColumnStorage, type MappedTable, storagesOf } from "../binlog/row-events.ts";
import { tokenize } from "../binlog/sql-tokens.ts";

const columnSchema = z.object({
  name: z.string(),
  /** As information_schema has it, such as `int unsigned` or `enum('a','b')`. */
  type: z.string(),
  charset: z.string().optional(),
  /** The most bytes that a string takes. */
  bytes: z.number().optional(),
});

/** What a binlog does not say of a table. */
export const tableColumnsSchema = z.object({
  schema: z.string(),
  table: z.string(),
  columns: z.array(columnSchema),
  /** The places of the columns that tell its rows apart. Empty without such a key. */
  key: z.array(z.number()),
  /** MariaDB logs one more column for each unique key that it keeps as a hash. */
  hashes: z.number().optional(),
});

export type Column = z.infer<typeof columnSchema>;
export type TableColumns = z.infer<typeof tableColumnsSchema>;
export type LoggedType = Pick<ColumnStorage, "type" | "metadata">;

const INTEGERS: Record<string, number | undefined> = { tinyint: 1, smallint: 2, mediumint: 9, int: 3, bigint: 8 };
const CLOCKS: Record<string, number | undefined> = { timestamp: 17, datetime: 18, time: 19 };
const BLOB_LENGTHS: Record<string, number | undefined> = { tiny: 1, "": 2, medium: 3, long: 4 };
const PLAIN: Record<string, LoggedType | undefined> = {
  float: { type: 4, metadata: [4] },
  double: { type: 5, metadata: [8] },
  year: { type: 13, metadata: [] },
  date: { type: 10, metadata: [] },
  json: { type: 245, metadata: [4] },
  vector: { type: 242, metadata: [4] },
  uuid: { type: 254, metadata: [254, 16] },
  inet6: { type: 254, metadata: [254, 16] },
  inet4: { type: 254, metadata: [254, 4] },
};
const GEOMETRY = /^(geom|(multi)?(point|linestring|polygon))/;
const ESCAPES: Record<string, string | undefined> = { "0": "\0", n: "\n", r: "\r" };

export const HASH_COLUMN: LoggedType = { type: 8, metadata: [] };

/** Such as `int` for `int(10) unsigned`. */
export function baseType({ type }: Column): string {
  return /^\w*/.exec(type)?.[0] ?? "";
}

/** The members of an ENUM or a SET. */
export function labelsOf({ type }: Column): string[] {
  return tokenize(type)
    .filter(({ kind }) => kind === "string")
    .map(({ text }) => text.slice(1, -1).replace(/''|\\(.)/gs, (_, one = "'") => ESCAPES[one] ?? one));
}

/** How the server logs a column. Undefined for a type that Refloat cannot read. */
export function loggedTypeOf(column: Column): LoggedType | undefined {
  const base = baseType(column);
  const [size = 0, scale = 0] = /^\w+\(([\d,]+)\)/.exec(column.type)?.[1]?.split(",").map(Number) ?? [];
  const { bytes = 0 } = column;
  const compressed = column.type.endsWith("COMPRESSED*/");
  const [integer, clock] = [INTEGERS[base], CLOCKS[base]];
  const blob = BLOB_LENGTHS[/^(.*)(?:blob|text)$/.exec(base)?.[1] ?? "-"];
  if (integer) return { type: integer, metadata: [] };
  // A comment marks the formats from before MySQL 5.6.
  if (clock) return column.type.includes("/*") ? undefined : { type: clock, metadata: [size] };
  if (blob) return { type: compressed ? 140 : 252, metadata: [blob] };
  switch (base) {
    case "decimal":
      return { type: 246, metadata: [size, scale] };
    case "bit":
      return { type: 16, metadata: [size % 8, size >> 3] };
    case "char":
    case "binary":
      return { type: 254, metadata: [254 ^ ((bytes & 0x300) >> 4), bytes & 0xff] };
    case "varchar":
    case "varbinary": {
      const length = bytes + Number(compressed);
      return { type: compressed ? 141 : 15, metadata: [length & 0xff, length >> 8] };
    }
    case "enum":
      return { type: 254, metadata: [247, labelsOf(column).length < 256 ? 1 : 2] };
    case "set": {
      const length = Math.ceil(labelsOf(column).length / 8);
      return { type: 254, metadata: [248, length > 4 ? 8 : length] };
    }
    default:
      return GEOMETRY.test(base) ? { type: 255, metadata: [4] } : PLAIN[base];
  }
}

export function isLoggedAs(column: Column, { type, metadata }: LoggedType): boolean {
  const own = loggedTypeOf(column);
  return own?.type === type && own.metadata.join() === metadata.join();
}

/** Whether these can be the columns of a table map. */
export function fits({ columns, hashes = 0 }: TableColumns, table: MappedTable): boolean {
  const storages = storagesOf(table);
  const isOwn = (column: Column, at: number): boolean => isLoggedAs(column, storages[at] as ColumnStorage);
  return storages.length === columns.length + hashes && columns.every(isOwn);
}
