import { Refusal } from "../../errors.ts";
import { abridged } from "../../format.ts";

/** A table, or with a part left out, all that the other parts cover. */
export interface RelationPattern {
  database?: string;
  schema?: string;
  table?: string;
  /** It was written in two parts, so the first may be a schema or a database. It is in `schema`. */
  short?: boolean;
}

const PART = '("(?:[^"]|"")+"|[^."][^.]*)';
const NAME = new RegExp(`^(?:${PART}\\.)??(?:${PART}\\.)?${PART}$`);
export const LONGEST_NAME_BYTES = 63;

/** Reads `TABLE`, `SCHEMA.TABLE` or `DATABASE.SCHEMA.TABLE`, in which `*` is any. Case counts, as the server stores it. */
export function parseRelation(text: string, field = "The table"): RelationPattern {
  const parts = NAME.exec(text.trim())?.slice(1) ?? [];
  const [database, schema, table] = parts.map((part) =>
    part === "*" ? undefined : part?.startsWith('"') ? part.slice(1, -1).replaceAll('""', '"') : part,
  );
  const isFit = (name = ""): boolean => Buffer.byteLength(name) <= LONGEST_NAME_BYTES && !name.includes("\0");
  if (parts.length > 0 && [database, schema, table].every(isFit))
    return { database, schema, table, short: parts[0] === undefined && parts[1] !== undefined };
  throw new Refusal(
    "InvalidTable",
    `${field} ${JSON.stringify(abridged(text))} cannot be read. Write TABLE, SCHEMA.TABLE or DATABASE.SCHEMA.TABLE, with * for all, and double quotes around a part that holds a dot. A part has at most ${LONGEST_NAME_BYTES} bytes.`,
  );
}

/** `parseRelation` reads it back. */
export function showRelation({ database, schema, table }: RelationPattern): string {
  const show = (name?: string): string =>
    name === undefined ? "*" : /^[\p{L}\p{N}_$-]+$/u.test(name) ? name : quoteIdentifier(name);
  return [database, schema, table].map(show).join(".");
}

export function quoteIdentifier(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

/** Whether what a user wrote covers something of a whole name. */
export function covers(wanted: RelationPattern, found: RelationPattern, { anyCase = false } = {}): boolean {
  const same = (a?: string, b?: string): boolean =>
    a === undefined || b === undefined || a === b || (anyCase && a.toLowerCase() === b.toLowerCase());
  const isThere = same(wanted.database, found.database) && same(wanted.schema, found.schema);
  return same(wanted.table, found.table) && (isThere || (wanted.short === true && same(wanted.schema, found.database)));
}
