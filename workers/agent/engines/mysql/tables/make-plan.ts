import {
  isSameTable,
  quoteName,
  quoteTable,
  showCopy,
  showTable,
  type TableCopy,
} from "../../../../../shared/engines/mysql/table-name.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { firstFew } from "../../../../../shared/format.ts";
import type { Session } from "../server/session.ts";
import { collationOf, holdsRows, QUOTED, relationsOf } from "./catalog.ts";
import { type Chosen, isEmpty } from "./choose-names.ts";
import { hasWord, mentions } from "./definition-text.ts";
import {
  type Definition,
  definitionsOf,
  isRoutine,
  isSameDefinition,
  isSameObject,
  objectsOf,
  quoteObject,
  showObject,
  triggersOf,
} from "./definitions.ts";
import { keysOf, showKey } from "./foreign-keys.ts";
import { type Grant, granting, grantsIn, isGrantOn, lacking } from "./grants.ts";
import { schemaExists } from "./holding-schema.ts";
import { type Plan, type PlannedSchema, type PlannedTable, tiesOf } from "./plan.ts";
import { describeTable, type SourceTable } from "./source-table.ts";

/** A plan whose rows are still to be copied. */
export interface Draft extends Omit<Plan, "result"> {
  /** In the order of `tables`, each with the index of the entry that asked for it. */
  sources: (SourceTable & { entry: number })[];
  remarks: string[];
}

interface Planning {
  copy: Session;
  live: Session;
  draft: Draft;
  /** What could not be exact under another name. */
  leftOut: string[];
}

/** Reads from the restored copy all that the entries consist of. It changes nothing. */
export async function makePlan(
  { copy, live }: Pick<Planning, "copy" | "live">,
  entries: readonly Chosen[],
  { replace = false, foreign = false }: { replace?: boolean; foreign?: boolean },
): Promise<Draft> {
  const draft: Draft = { replace, tables: [], schemas: [], grants: [], sources: [], remarks: [] };
  const planning: Planning = { copy, live, draft, leftOut: [] };
  for (const [index, entry] of entries.entries()) {
    if ("from" in entry) {
      await planTable(planning, entry, index, isSameTable(entry.from, entry.to));
      if (!draft.schemas.some(({ name }) => name === entry.to.schema))
        draft.schemas.push(await planHome(planning, entry.from.schema, entry.to.schema));
    } else await planSchema(planning, entry, index);
  }
  if (draft.tables.some(({ whole }) => !whole))
    draft.remarks.push("Foreign keys and triggers are not copied to a table under another name.");
  if (planning.leftOut.length > 0)
    draft.remarks.push(
      `Left out of the copy under another name, since they could act on the live data: ${firstFew(planning.leftOut)}.`,
    );
  await noteMissingHelpers(planning);
  await planGrants(planning, entries, foreign);
  return draft;
}

async function planTable(planning: Planning, names: TableCopy, entry: number, whole: boolean): Promise<void> {
  const { copy, draft, leftOut } = planning;
  const { from, to } = names;
  const source = await describeTable(copy, names);
  const table: PlannedTable = { from, to, whole, hasKey: source.hasKey, keys: [], triggers: [], defaults: [] };
  draft.sources.push({ ...source, entry });
  draft.tables.push(table);
  if (!whole) return;
  const [keys, triggers] = [await keysOf(copy, [from]), await triggersOf(copy, [from])];
  const ownSequence = new RegExp(`(?<=(?:next|last|set)val\\()${QUOTED}(?=\\.)`, "g");
  table.defaults = source.sequenceDefaults.map(([column, value]) => {
    const moved = value.replace(ownSequence, (schema) =>
      schema === quoteName(from.schema) ? quoteName(to.schema) : schema,
    );
    return `ALTER COLUMN ${column} SET DEFAULT (${moved})`;
  });
  if (isSameTable(from, to)) return void Object.assign(table, { keys, triggers });
  // A key into another schema would hold back, or follow, changes to a live table.
  for (const key of keys) {
    if (key.parent.schema !== from.schema) leftOut.push(showKey(key));
    else table.keys.push({ ...key, child: to, parent: { ...key.parent, schema: to.schema } });
  }
  leftOut.push(...triggers.map(showObject));
}

/** A schema that only takes tables in. The accident may have been DROP DATABASE. */
async function planHome({ copy, live }: Planning, from: string, name: string): Promise<PlannedSchema> {
  const [shown] = await copy.query(`SHOW CREATE DATABASE ${quoteName(from)}`);
  const options = (shown?.["Create Database"] ?? "")
    .replace(new RegExp(`^CREATE DATABASE ${QUOTED}`), "")
    .replace(/ \/\* READ ONLY = 1 \*\/$/, "");
  const unused = !(await schemaExists(live, name));
  const create = unused ? `CREATE DATABASE IF NOT EXISTS ${quoteName(name)}${options}` : undefined;
  const collation = await collationOf(copy, from);
  return { name, create, collation, whole: false, unused, objects: [], sequences: [], former: [] };
}

async function planSchema(planning: Planning, entry: { schema: string; as: string }, index: number): Promise<void> {
  const { copy, live, draft } = planning;
  const { schema, as } = entry;
  if (!(await schemaExists(copy, schema))) {
    throw new Refusal(
      "TableNotFound",
      `The schema of ${showCopy(entry)[0]} did not exist at that point. Check its name, or choose a point before it was dropped.`,
    );
  }
  for (const { table } of (await relationsOf(copy, schema)).filter(holdsRows))
    await planTable(planning, { from: { schema, table }, to: { schema: as, table } }, index, true);
  const all = await definitionsOf(copy, schema);
  const objects = schema === as ? all : portable(all, schema);
  planning.leftOut.push(...all.filter((one) => !objects.includes(one)).map(showObject));
  const sequences: PlannedSchema["sequences"] = [];
  for (const sequence of objects.filter(({ kind }) => kind === "SEQUENCE")) {
    const state = `SELECT CONCAT(next_not_cached_value, ', 0, ', cycle_count) FROM ${quoteObject(sequence)}`;
    sequences.push([sequence.name, await copy.value(state)]);
  }
  draft.schemas = draft.schemas.filter(({ name }) => name !== as);
  draft.schemas.push({
    ...(await planHome(planning, schema, as)),
    whole: true,
    unused: await isEmpty(live, as),
    objects: objects.map((object) => ({ ...object, schema: as })),
    sequences,
    former: await definitionsOf(live, as),
  });
}

/**
 * What is exact in a schema of another name: sequences, and the views that name neither the schema nor anything that
 * is left out. A stored program may name the schema in any way, also in text that it builds.
 */
function portable(all: readonly Definition[], schema: string): Definition[] {
  let kept = all.filter(({ kind }) => kind === "VIEW" || kind === "SEQUENCE");
  for (;;) {
    const barred = [
      schema,
      ...all.filter((one) => !kept.includes(one) && one.kind !== "EVENT").map(({ name }) => name),
    ];
    const next = kept.filter((one) => one.kind === "SEQUENCE" || !barred.some((name) => mentions(one, name)));
    if (next.length === kept.length) return kept;
    kept = next;
  }
}

/** The server creates a trigger without looking for what it uses, and then fails each write that fires it. */
async function noteMissingHelpers({ copy, live, draft }: Planning): Promise<void> {
  const namesIn = async (session: Session, schema: string): Promise<string[]> => [
    ...(await relationsOf(session, schema)).map(({ table }) => table),
    ...(await objectsOf(session, schema)).filter(isRoutine).map(({ name }) => name),
  ];
  for (const { name: schema } of draft.schemas.filter(({ whole }) => !whole)) {
    const tables = draft.tables.filter(({ to }) => to.schema === schema);
    const { triggers } = tiesOf({ tables });
    if (triggers.length === 0) continue;
    const present = [...(await namesIn(live, schema)), ...tables.map(({ to }) => to.table)];
    const missing = (await namesIn(copy, schema))
      .filter((name) => !present.includes(name) && triggers.some((trigger) => hasWord(trigger, name)))
      .map((table) => showTable({ schema, table }));
    if (missing.length > 0)
      draft.remarks.push(
        `Triggers name ${firstFew(missing)}, which the database no longer has. Writes that need it fail.`,
      );
  }
}

/**
 * A server keeps all grants over DROP TABLE and DROP DATABASE, so one that it lacks has been revoked, and stays so.
 * Only a routine that is dropped by itself takes its grants along, and gets them back.
 */
async function planGrants(
  { copy, live, draft }: Planning,
  entries: readonly Chosen[],
  foreign: boolean,
): Promise<void> {
  const [revoked, kept]: [Grant[], Grant[]] = [[], []];
  for (const { name, objects, former, unused } of draft.schemas) {
    const isWhole = entries.some((entry) => "as" in entry && entry.schema === name && entry.as === name);
    const own = draft.tables.filter(({ from, to }) => isSameTable(from, to)).map(({ to }) => quoteTable(to));
    if (!isWhole && own.length === 0) continue;
    const wanted = (await grantsIn(copy, name)).filter(({ on }) => isWhole || own.includes(on));
    const present = await grantsIn(live, name);
    const dropped = objects.filter((one) => !unused && !former.some((other) => isSameObject(one, other)));
    const wasDropped = (grant: Grant): boolean => dropped.some((routine) => isGrantOn(grant, routine));
    const changed = objects.filter((one) =>
      former.some((other) => isSameObject(one, other) && !isSameDefinition(one, other)),
    );
    kept.push(...present.filter((grant) => changed.some((routine) => isGrantOn(grant, routine))));
    for (const grant of await lacking(live, wanted, present))
      (foreign || wasDropped(grant) ? draft.grants : revoked).push(grant);
  }
  if (draft.grants.length > 0) draft.remarks.push(`Given again: ${firstFew(granting(draft.grants))}.`);
  if (revoked.length > 0)
    draft.remarks.push(`Revoked since that point, and not given again: ${firstFew(granting(revoked))}.`);
  draft.grants.push(...kept);
}
