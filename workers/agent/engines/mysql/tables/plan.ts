import { LONGEST_NAME, type TableCopy, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import type { CopiedTables } from "../../../restore/tables.ts";
import type { Definition, Trigger } from "./definitions.ts";
import type { ForeignKey } from "./foreign-keys.ts";
import type { Grant } from "./grants.ts";

/** What a rename would drag along with a table, or leave behind. */
export interface Ties {
  keys: ForeignKey[];
  triggers: Trigger[];
}

/** Its keys and triggers are written for its new name. */
export interface PlannedTable extends TableCopy, Ties {
  /** It comes back as it was defined, and not as a bare copy beside the original. */
  whole: boolean;
  hasKey: boolean;
  /** ALTER TABLE's clauses for the defaults that draw on a sequence, which must exist first. */
  defaults: string[];
}

/** A live schema that gets something. */
export interface PlannedSchema {
  name: string;
  /** Set if it was missing. */
  create?: string;
  collation: string;
  /** All of it comes back, and not only some tables. */
  whole: boolean;
  /** It was missing or empty, so no client uses it yet. */
  unused: boolean;
  objects: Definition[];
  /** By name, the arguments after the first of the SETVAL that gives each sequence its value. */
  sequences: [name: string, state: string][];
  /** What a whole one held besides tables. */
  former: Definition[];
}

/** All that is to happen once the rows are in the holding schema. With it, no later step needs the scratch copy. */
export interface Plan {
  replace: boolean;
  tables: PlannedTable[];
  schemas: PlannedSchema[];
  /** To be given where they are lacking. */
  grants: Grant[];
  result: CopiedTables;
}

/** The live tables that make way, with their keys and triggers, and other tables' keys into what is coming. */
export interface Outgoing extends Ties {
  tables: TableName[];
}

export function tiesOf({ tables }: Pick<Plan, "tables">): Ties {
  return { keys: tables.flatMap(({ keys }) => keys), triggers: tables.flatMap(({ triggers }) => triggers) };
}

export function isTied({ keys, triggers }: Ties): boolean {
  return keys.length + triggers.length > 0;
}

/** The schema in which the restore with this id keeps what it replaces in `schema`. */
export function asideSchema(schema: string, id: string): string {
  const suffix = `_replaced_${id}`;
  return schema.slice(0, LONGEST_NAME - suffix.length) + suffix;
}
