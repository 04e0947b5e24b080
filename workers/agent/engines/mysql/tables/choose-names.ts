import {
  isSameTable,
  LONGEST_NAME,
  type MysqlCopy,
  showCopy,
  showName,
  showTable,
  type TableCopy,
} from "../../../../../shared/engines/mysql/table-name.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import type { Session } from "../server/session.ts";
import { holdsRows, relationsOf, typeOf } from "./catalog.ts";
import { objectsOf } from "./definitions.ts";
import { schemaExists } from "./holding-schema.ts";

/** An entry of the request, with the name that it will have. */
export type Chosen = TableCopy | { schema: string; as: string };

/** Names each schema that the request left open, and refuses a name that is taken. */
export async function chooseNames(live: Session, entries: readonly MysqlCopy[], replace: boolean): Promise<Chosen[]> {
  const folds = (await live.value("SELECT @@lower_case_table_names")) === "1";
  const chosen: Chosen[] = [];
  for (const [index, given] of entries.entries()) {
    // Such a server prints every name in lower case, and they are compared with what it prints.
    const entry: MysqlCopy = folds
      ? JSON.parse(JSON.stringify(given), (_, value) => (typeof value === "string" ? value.toLowerCase() : value))
      : given;
    const one =
      "from" in entry ? entry : { schema: entry.schema, as: entry.as ?? (await nameFor(live, entry.schema, index)) };
    const [, to] = showCopy(one);
    if (chosen.some((other) => showCopy(other)[1] === to))
      throw new Refusal(
        "InvalidTables",
        `spec.tables gives the name ${to} twice. Set spec.tables[${index}].as to another.`,
      );
    if (await isTaken(live, one, replace)) throw nameTaken(one, index, replace);
    chosen.push(one);
  }
  return chosen;
}

async function nameFor(live: Session, schema: string, index: number): Promise<string> {
  const name = (await schemaExists(live, schema)) ? `${schema}_restored` : schema;
  if (name.length <= LONGEST_NAME) return name;
  throw new Refusal("InvalidTables", `${showName(name)} is too long for a name. Set spec.tables[${index}].as.`);
}

async function isTaken(live: Session, entry: Chosen, replace: boolean): Promise<boolean> {
  if (!("from" in entry)) return !replace && !(await isEmpty(live, entry.as));
  const type = await typeOf(live, entry.to);
  return type !== "" && !(replace && holdsRows({ type }));
}

/** Also true of a schema that is missing. */
export async function isEmpty(live: Session, schema: string): Promise<boolean> {
  return (await relationsOf(live, schema)).length === 0 && (await objectsOf(live, schema)).length === 0;
}

function nameTaken(entry: Chosen, index: number, replace: boolean): Refusal {
  const name = "from" in entry ? showTable(entry.to) : `the schema ${showName(entry.as)}`;
  if (replace) return notATable(name);
  const isOwn = "from" in entry ? isSameTable(entry.from, entry.to) : entry.schema === entry.as;
  const other = isOwn ? ", or set spec.replace to take its place" : "";
  return new Refusal(
    "TableExists",
    `The database already has ${name}. Set spec.tables[${index}].as to a free name${other}.`,
  );
}

export function notATable(name: string): Refusal {
  return new Refusal("TableExists", `${name} is now a view or a sequence, which no table replaces. Rename it first.`);
}
