import { quoteName, quoteTable } from "../../../../../shared/engines/mysql/table-name.ts";
import { messageOf } from "../../../../../shared/errors.ts";
import type { CopiedTables } from "../../../restore/tables.ts";
import { isServerError, type Session } from "../server/session.ts";
import { type Move, renaming, sendBatch } from "./batch.ts";
import { holdsRows, relationsOf } from "./catalog.ts";
import { isEmpty } from "./choose-names.ts";
import { define, type Work } from "./define.ts";
import { type Definition, dropping, isRoutine, isSameObject, objectsOf } from "./definitions.ts";
import { finish } from "./finish.ts";
import { addingKeys } from "./foreign-keys.ts";
import { grantsIn, isGrantOn } from "./grants.ts";
import { schemaExists } from "./holding-schema.ts";
import type { LiveServer } from "./live-server.ts";
import { surveyOutgoing } from "./outgoing.ts";
import { isTied, type Outgoing, type Plan, type PlannedSchema, tiesOf } from "./plan.ts";
import { allowKeyless } from "./primary-keys.ts";
import { keepingCounters, locate, onStandIns, untying } from "./rewire.ts";
import { abandonSwap, hasMoved, swapTables } from "./swap.ts";

const TURN_SECONDS = 600;

/** Carries a plan out, from wherever an earlier attempt stopped. */
export async function publish(live: LiveServer, plan: Plan): Promise<CopiedTables> {
  const work = await takeTurn(live, plan);
  await place(work);
  return conclude(work);
}

/**
 * Ends a restore that failed or was deleted. One that has moved a table is finished, and any other is taken back.
 * Tells whether the tables have their names.
 */
export async function settle(live: LiveServer, plan: Plan): Promise<{ published: boolean; remarks?: string[] }> {
  const work = await takeTurn(live, plan);
  const outgoing = await live.holding.read("swap");
  if (!(await live.holding.read("placed")) && !(await hasMoved(live, plan, outgoing ?? NOTHING))) {
    if (outgoing && needsLock(live, outgoing)) await abandonSwap(work, outgoing);
    await discard(work);
    return { published: false };
  }
  await place(work);
  try {
    return { published: true, remarks: (await conclude(work)).remarks };
  } catch (error) {
    if (!isServerError(error)) throw error;
    return { published: true, remarks: [`Some views, routines, events or grants are not: ${messageOf(error)}.`] };
  }
}

const NOTHING: Outgoing = { tables: [], keys: [], triggers: [] };

/** Opens the session that makes the changes, once the server has run the last batch of any task that was killed. */
async function takeTurn(live: LiveServer, plan: Plan): Promise<Work> {
  const writer = await live.openWriter();
  await allowKeyless(writer, plan.tables);
  // Galera has no named locks. A batch that meets an earlier one there fails, and no live table is part of it.
  if (live.galera || (await writer.value("SELECT GET_LOCK(?, ?)", [live.holding.name, TURN_SECONDS])) === "1")
    return { live, writer, plan };
  throw new Error("the server is still running statements of an earlier attempt");
}

function needsLock({ galera }: LiveServer, { tables }: Outgoing): boolean {
  return tables.length > 0 && !galera;
}

/** Gives the tables their names, with their keys and triggers. */
async function place(work: Work): Promise<void> {
  const { live, plan } = work;
  const { holding } = live;
  if (await holding.read("placed")) return;
  const begun = await holding.read("swap");
  const outgoing = begun ?? (await surveyOutgoing(live, plan));
  live.context.report({ reason: "PlacingTables", message: "Giving the tables their names." });
  await provide(work, outgoing);
  if (needsLock(live, outgoing)) await swapTables(work, outgoing);
  else await renameInto(work, outgoing);
  await holding.write("placed", true);
}

/** One RENAME gives all the tables their names or none. They have their keys and triggers by then. */
async function renameInto(work: Work, outgoing: Outgoing): Promise<void> {
  const { live, writer, plan } = work;
  const { session, holding } = live;
  await holding.write("swap", outgoing);
  if (await hasMoved(live, plan, outgoing)) return;
  const tables = await locate(live, plan);
  const { keys } = tiesOf(plan);
  const staged = tables.map((table) => {
    const isParent = keys.some(({ parent }) => quoteTable(parent) === quoteTable(table.to));
    return { ...table, via: isTied(table) || isParent ? holding.staged(table.index, table.to) : table.at };
  });
  const ties = onStandIns(
    tiesOf(plan),
    staged.map(({ to, via }): Move => [to, via]),
  );
  await sendBatch(writer, [
    ...(await untying(
      session,
      tables.map(({ at }) => at),
    )),
    ...renaming(staged.filter(({ at, via }) => at.schema !== via.schema).map(({ at, via }): Move => [at, via])),
  ]);
  for (const trigger of ties.triggers) await define(work, trigger);
  const counters = await keepingCounters(
    session,
    staged.map((table) => ({ ...table, at: table.via })),
    outgoing.tables,
  );
  const moves = [
    ...outgoing.tables.map((name): Move => [name, holding.aside(name)]),
    ...staged.map(({ via, to }): Move => [via, to]),
  ];
  try {
    // The keys are in the RENAME's batch, so that a kill leaves none that holds a live parent's rows.
    await sendBatch(writer, [...counters, ...addingKeys(ties.keys), ...renaming(moves)]);
  } catch (error) {
    if (!isServerError(error)) throw error;
    // A Galera member may still have been running the RENAME of a task that was killed.
    if (await hasMoved(live, plan, outgoing)) return;
    await surveyOutgoing(live, plan);
    throw error;
  }
}

/** The sequences and routines that the live schema lacked. Defaults and triggers need them from the first write. */
function prerequisites({ objects, former }: PlannedSchema): Definition[] {
  const needed = objects.filter((object) => object.kind === "SEQUENCE" || isRoutine(object));
  return needed.filter((object) => !former.some((other) => isSameObject(object, other)));
}

/** Adds what the tables need around them. A schema that exists is not created again, which would wait for its readers. */
async function provide(work: Work, outgoing: Outgoing): Promise<void> {
  const { live, writer, plan } = work;
  const { session, holding } = live;
  for (const schema of plan.schemas) {
    const { name, create } = schema;
    if (create && !(await schemaExists(session, name))) await sendBatch(writer, [create]);
    const aside = holding.aside({ schema: name, table: "" }).schema;
    if (outgoing.tables.some((table) => table.schema === name) && !(await schemaExists(session, aside)))
      await sendBatch(writer, [`CREATE DATABASE IF NOT EXISTS ${quoteName(aside)}`]);
    const present = schema.whole ? await objectsOf(session, name) : [];
    for (const object of prerequisites(schema).filter((one) => !present.some((other) => isSameObject(one, other))))
      await define(work, object);
    // SETVAL never goes back, so a live sequence gives no number twice.
    await sendBatch(
      writer,
      schema.sequences.map(([table, state]) => `DO SETVAL(${quoteTable({ schema: name, table })}, ${state})`),
    );
  }
  const drawing = (await locate(live, plan)).filter(({ defaults, placed }) => defaults.length > 0 && !placed);
  await sendBatch(
    writer,
    drawing.map(({ at, defaults }) => `ALTER TABLE ${quoteTable(at)} ${defaults.join(", ")}`),
  );
}

/** Removes what `provide` and the staging have added. None of it has had a name that clients write to. */
async function discard(work: Work): Promise<void> {
  const { live, writer, plan } = work;
  const { session, holding } = live;
  const staged = (await locate(live, plan)).filter(({ at, placed }) => !placed && at.schema !== holding.name);
  // They go with the holding schema. If they were dropped here, a later attempt would take them for placed.
  const back = renaming(staged.map(({ at, index }): Move => [at, holding.table(index)]));
  await sendBatch(writer, [
    ...(await untying(
      session,
      staged.map(({ at }) => at),
    )),
    ...back,
  ]);
  for (const schema of plan.schemas) {
    const aside = holding.aside({ schema: schema.name, table: "" }).schema;
    if ((await schemaExists(session, aside)) && (await isEmpty(session, aside)))
      await sendBatch(writer, [`DROP DATABASE ${quoteName(aside)}`]);
    if (await schemaExists(session, schema.name)) await sendBatch(writer, await withdrawing(session, schema));
  }
  // DROP DATABASE may stop between two tables.
  await holding.forget("plan");
}

/** Drops a schema that holds only what this restore added, or else just those things. */
async function withdrawing(session: Session, schema: PlannedSchema): Promise<string[]> {
  const { name, create } = schema;
  const added = prerequisites(schema);
  const isAllAdded =
    !(await relationsOf(session, name)).some(holdsRows) &&
    (await objectsOf(session, name)).every((one) => added.some((other) => isSameObject(one, other)));
  if (create && isAllAdded) return [`DROP DATABASE ${quoteName(name)}`];
  // Grants may have outlasted a routine's schema, and would go with the routine.
  const grants = added.length > 0 ? await grantsIn(session, name) : [];
  return added.filter((one) => !grants.some((grant) => isGrantOn(grant, one))).map(dropping);
}

async function conclude(work: Work): Promise<CopiedTables> {
  const { live, plan } = work;
  const { holding } = live;
  const known = await holding.read("receipt");
  if (known) return known;
  const remarks = await finish(work, (await holding.read("swap")) ?? NOTHING);
  const receipt = { ...plan.result, remarks: [...remarks, ...(plan.result.remarks ?? [])] };
  await holding.write("receipt", receipt);
  return receipt;
}
