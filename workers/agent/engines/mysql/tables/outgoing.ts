import { HOLDING_PREFIX } from "../../../../../shared/engines/holding.ts";
import { showTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { firstFew } from "../../../../../shared/format.ts";
import type { Session } from "../server/session.ts";
import { distinct, holdsRows, relationsOf, tableExists, typeOf } from "./catalog.ts";
import { notATable } from "./choose-names.ts";
import { showObject, triggersOf } from "./definitions.ts";
import { type ForeignKey, fitsParent, isAmong, keysInto, keysOf, showKey } from "./foreign-keys.ts";
import type { LiveServer } from "./live-server.ts";
import { isTied, type Outgoing, type Plan, tiesOf } from "./plan.ts";

type Intent = Pick<Plan, "replace" | "tables" | "schemas">;

/** Reads what the plan's tables meet in the live database, and refuses what no swap could leave in order. */
export async function surveyOutgoing(live: LiveServer, plan: Intent): Promise<Outgoing> {
  const { session } = live;
  const tables = await leavingTables(session, plan);
  const coming = plan.tables.map(({ to }) => to);
  const inbound = await keysInto(
    session,
    distinct([...tables, ...plan.tables.flatMap(({ whole, to }) => (whole ? to : []))]),
  );
  const outgoing = {
    tables,
    keys: [...(await keysOf(session, tables)), ...inbound.filter(({ child }) => !isStaged(child))],
    triggers: await triggersOf(session, tables),
  };
  const stranded = keptKeys(outgoing).find(({ parent }) => !isAmong(parent, coming));
  if (stranded) {
    throw new Refusal(
      "TableTied",
      `The ${showKey(stranded)} refers to ${showTable(stranded.parent)}, which did not exist at that point and would be put aside. Drop that key, or replace single tables.`,
    );
  }
  if (live.galera) refuseOnGalera(outgoing);
  await refuseTakenTies(session, plan, tables);
  return outgoing;
}

/** The keys of the tables that stay. */
export function keptKeys({ keys, tables }: Outgoing): ForeignKey[] {
  return keys.filter(({ child }) => !isAmong(child, tables));
}

function isStaged({ table }: TableName): boolean {
  return table.includes(HOLDING_PREFIX);
}

async function leavingTables(session: Session, { replace, tables, schemas }: Intent): Promise<TableName[]> {
  const leaving: TableName[] = [];
  for (const { to } of tables) {
    const type = await typeOf(session, to);
    if (!type) continue;
    if (!replace)
      throw new Refusal("TableExists", `The database has got a ${showTable(to)} meanwhile. Restore under a free name.`);
    if (!holdsRows({ type })) throw notATable(showTable(to));
    leaving.push(to);
  }
  for (const { name } of schemas.filter(({ whole }) => whole && replace)) {
    const others = (await relationsOf(session, name)).filter((one) => holdsRows(one) && !isStaged(one));
    leaving.push(...others.map(({ schema, table }) => ({ schema, table })));
  }
  return distinct(leaving);
}

/** Galera's table locks hold on one member only, so all that it can do at once is one RENAME. */
function refuseOnGalera({ tables, keys, triggers }: Outgoing): void {
  const ties = {
    keys: keys.filter(({ child, parent }) => isAmong(child, tables) || isAmong(parent, tables)),
    triggers,
  };
  if (!isTied(ties)) return;
  throw new Refusal(
    "TableTied",
    `Galera cannot hold writes back on every member while keys and triggers move to another table, and here are some: ${firstFew([...ties.keys.map(showKey), ...triggers.map(showObject)])}. Use \`refloat undo\`, or leave out spec.replace and merge the rows from the copy.`,
  );
}

/** The names of keys and triggers are unique in a schema, and a table that was renamed has taken its own along. */
async function refuseTakenTies(session: Session, plan: Intent, leaving: readonly TableName[]): Promise<void> {
  const { keys, triggers } = tiesOf(plan);
  const wanted = [
    ...keys.map(({ name, child }) => ({ name, schema: child.schema, what: "foreign key" })),
    ...triggers.map(({ name, schema }) => ({ name, schema, what: "trigger" })),
  ];
  for (const schema of new Set(wanted.map((one) => one.schema))) {
    const taken = await session.query<{ what: string; name: string; table: string }>(
      `SELECT 'trigger' AS what, trigger_name AS name, event_object_table AS \`table\`
       FROM information_schema.triggers WHERE event_object_schema = ? UNION ALL
       SELECT 'foreign key', constraint_name, table_name FROM information_schema.referential_constraints WHERE constraint_schema = ?`,
      [schema, schema],
    );
    for (const { what, name, table } of taken) {
      const owner = { schema, table };
      if (isStaged(owner) || isAmong(owner, leaving)) continue;
      if (!wanted.some((one) => one.schema === schema && one.what === what && one.name === name)) continue;
      throw new Refusal(
        "TableTied",
        `The name of the ${what} ${name} is now taken by one of ${showTable(owner)}. Drop that, or bring the table back under another name.`,
      );
    }
  }
}

/** Refuses a key whose parent, restored or live, lacks its columns. `copy` has the restored tables. */
export async function refuseMisfits(copy: Session, live: Session, plan: Intent, outgoing: Outgoing): Promise<void> {
  const coming = plan.tables.map(({ to }) => to);
  const misfit = (key: ForeignKey, which: string): Refusal =>
    new Refusal(
      "TableTied",
      `The ${showKey(key)} needs an index on (${key.parentColumns.join(", ")}) that ${showTable(key.parent)} ${which}. Bring back both tables, or choose another point.`,
    );
  for (const key of keptKeys(outgoing)) {
    const source = plan.tables.find(({ to }) => isAmong(key.parent, [to]));
    if (source && !(await fitsParent(copy, key, source.from))) throw misfit(key, "lacked at that point");
  }
  for (const key of tiesOf(plan).keys) {
    if (isAmong(key.parent, coming) || !(await tableExists(live, key.parent))) continue;
    if (!(await fitsParent(live, key, key.parent))) throw misfit(key, "no longer has");
  }
}
