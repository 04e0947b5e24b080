import { quoteName, quoteTable, showName, showTable } from "../../../../../shared/engines/mysql/table-name.ts";
import { firstFew } from "../../../../../shared/format.ts";
import type { Session } from "../server/session.ts";
import { sendBatch } from "./batch.ts";
import { distinct, existing } from "./catalog.ts";
import { collate, restoreWording, type Work } from "./define.ts";
import { type Definition, readDefinition, showObject, type Trigger } from "./definitions.ts";
import { countOrphans, isAmong, keyClause, showKey } from "./foreign-keys.ts";
import { granting, grantsIn, lacking } from "./grants.ts";
import type { LiveServer } from "./live-server.ts";
import { lockTables, writingOrder } from "./lock-tables.ts";
import { keptKeys } from "./outgoing.ts";
import { type Outgoing, type Plan, tiesOf } from "./plan.ts";
import { matchObjects } from "./schema-objects.ts";

/** In the schema that holds what was replaced. */
const DEFINITIONS = "refloat_definitions";

/** Does what can follow once the tables have their names, any number of times. Returns what the user must know. */
export async function finish(work: Work, outgoing: Outgoing): Promise<string[]> {
  const { live, writer, plan } = work;
  const { session } = live;
  const remarks = await keepDefinitions(live, plan, outgoing);
  if (live.mariadb) await restoreWordingAfterSwap(work);
  for (const { name, collation } of plan.schemas.filter(({ whole, unused }) => whole || unused))
    await collate(work, name, collation);
  for (const schema of plan.schemas.filter(({ whole }) => whole)) remarks.push(...(await matchObjects(work, schema)));
  if (plan.grants.length > 0) {
    const present = [];
    for (const { name } of plan.schemas) present.push(...(await grantsIn(session, name)));
    for (const statement of granting(await lacking(session, plan.grants, present)))
      await sendBatch(writer, [statement]);
  }
  live.context.report({
    reason: "CountingOrphans",
    message: "The tables are in place. Counting rows without a parent.",
  });
  return [...remarks, ...(await otherCollations(session, plan)), ...(await orphans(session, plan, outgoing))];
}

/** Without the lock, a client could become the victim of a deadlock. A schema that had no users needs none. */
async function restoreWordingAfterSwap(work: Work): Promise<void> {
  const { live, writer, plan } = work;
  const ties = tiesOf(plan);
  const isUnused = ({ schema }: Trigger): boolean => plan.schemas.some(({ name, unused }) => name === schema && unused);
  await restoreWording(work, ties.triggers.filter(isUnused));
  const used = ties.triggers.filter((trigger) => !isUnused(trigger));
  const reworded: Trigger[] = [];
  for (const trigger of used)
    if ((await readDefinition(live.session, trigger)).sql !== trigger.sql) reworded.push(trigger);
  if (reworded.length === 0) return;
  await lockTables(live, writer, { shared: writingOrder(distinct(reworded), ties), own: [] });
  await restoreWording(work, used).finally(() => sendBatch(writer, ["UNLOCK TABLES"]));
}

/** The tables aside have no keys or triggers, so that they neither change nor hold back any write. */
async function keepDefinitions({ session, holding }: LiveServer, plan: Plan, outgoing: Outgoing): Promise<string[]> {
  const remarks: string[] = [];
  for (const { name, former } of plan.schemas) {
    const tables = outgoing.tables.filter(({ schema }) => schema === name);
    const objects = [...outgoing.triggers.filter(({ schema }) => schema === name), ...former];
    const rows = [
      ...outgoing.keys
        .filter(({ child }) => isAmong(child, tables))
        .map((key) => [
          "FOREIGN KEY",
          key.name,
          `ALTER TABLE ${quoteTable(key.child)} ADD ${keyClause(key)}`,
          "utf8mb4",
          null,
        ]),
      ...objects.map((one) => [one.kind, one.name, Buffer.from(one.sql, "latin1"), one.charset, one.sqlMode ?? null]),
    ];
    const list = holding.aside({ schema: name, table: DEFINITIONS });
    if (tables.length > 0)
      remarks.push(`What was replaced is kept: ${firstFew(tables.map((table) => showTable(holding.aside(table))))}.`);
    if (rows.length > 0) {
      await session.query(`CREATE DATABASE IF NOT EXISTS ${quoteName(list.schema)}`);
      await session.query(
        `CREATE TABLE IF NOT EXISTS ${quoteTable(list)} (id INT PRIMARY KEY, kind VARCHAR(16), name VARCHAR(64),
         definition LONGBLOB, character_set VARCHAR(64), sql_mode TEXT) ENGINE = InnoDB CHARACTER SET utf8mb4`,
      );
      // A question mark in the schema's name would be taken for a placeholder.
      await session.query(`USE ${quoteName(list.schema)}`);
      for (const [id, row] of rows.entries())
        await session.query(`INSERT IGNORE INTO ${DEFINITIONS} VALUES (?)`, [[id + 1, ...row]]);
      remarks.push(`The former definitions are in ${showTable(list)}.`);
    }
    if (tables.length + rows.length > 0) remarks.push(`Drop ${showName(list.schema)} when you no longer need it.`);
  }
  return remarks;
}

async function otherCollations(session: Session, plan: Plan): Promise<string[]> {
  const differing: Definition[] = [];
  for (const trigger of tiesOf(plan).triggers)
    if ((await readDefinition(session, trigger)).schemaCollation !== trigger.schemaCollation) differing.push(trigger);
  if (differing.length === 0) return [];
  return [`Made under another default collation of the schema than at first: ${firstFew(differing.map(showObject))}.`];
}

/** Tables that came back together agree with each other, so only the keys between one of them and a live one count. */
async function orphans(session: Session, plan: Plan, outgoing: Outgoing): Promise<string[]> {
  const coming = plan.tables.map(({ to }) => to);
  const outward = tiesOf(plan).keys.filter(({ parent }) => !isAmong(parent, coming));
  const keys = [...keptKeys(outgoing), ...outward];
  if (keys.length === 0) return [];
  const counts: string[] = [];
  for (const key of keys) {
    const count = (await existing(session, [key.child])).length > 0 ? await countOrphans(session, key) : 0;
    if (count > 0) counts.push(`${count} by ${showKey(key)}`);
  }
  const parents = outward.map(({ parent }) => parent);
  const present = await existing(session, parents);
  const gone = [...new Set(parents.filter((parent) => !isAmong(parent, present)).map(showTable))];
  return [
    counts.length > 0 ? `Rows without a parent: ${firstFew(counts)}.` : "No row is left without a parent.",
    ...(gone.length > 0 ? [`Keys refer to ${firstFew(gone)}, and take no new row until you bring that back too.`] : []),
  ];
}
