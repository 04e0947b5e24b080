import { setTimeout as sleep } from "node:timers/promises";
import { codeOf, messageOf } from "../../../../shared/errors.ts";
import { type Endpoint, inEachDatabase, namesOf, type Query, queryServer } from "../../engines/postgres/session.ts";
import { batchesOf } from "../batches.ts";
import type { Relation } from "./contents.ts";
import { DROP_GUARD, FIND_GUARD, IS_OWN_PUBLICATION, MAKE_GUARD, OWN_NAME, releaseKeyless } from "./guard.ts";
import { APPLICATION } from "./links.ts";

/** Making or dropping a publication takes a lock for each table, and the application shares the server's room for locks. */
const TABLES_EACH = 250;
/** The server refuses an update or a delete that it would have to publish without a key. */
const PUBLISHED = { keyed: "insert, update, delete, truncate", keyless: "insert, truncate" };
/** In a deadlock, this session gives way before the application's does. */
const YIELDING = "SET LOCAL deadlock_timeout = '100ms'; SET LOCAL lock_timeout = '500ms'";
const LOCK_NOT_HAD = ["55P03", "40P01"];

const MUTE_EVENT_TRIGGERS = `UPDATE pg_event_trigger t SET evtenabled = 'D' FROM pg_event_trigger was
  WHERE was.oid = t.oid AND was.evtenabled <> 'D' RETURNING t.oid, was.evtenabled AS state`;

/** Tables are named one by one, so that a table which is made later is not published without a key. Returns the names. */
export async function publish(query: Query, relations: readonly Relation[], signal: AbortSignal): Promise<string[]> {
  const names: string[] = [];
  if (relations.length > 0) await unnoticed(query, MAKE_GUARD, signal);
  for (const [carriage, actions] of Object.entries(PUBLISHED)) {
    const tables = relations.filter((one) => one.carriage === carriage).map(({ name }) => `ONLY ${name}`);
    for (const batch of batchesOf(tables, TABLES_EACH)) {
      const name = `${OWN_NAME}_${names.length + 1}`;
      const create = `CREATE PUBLICATION ${name} FOR TABLE ${batch.join()} WITH (publish = '${actions}')`;
      await unnoticed(query, `${create}; ${releaseKeyless(name)}`, signal);
      names.push(name);
    }
  }
  return names;
}

export async function countPublished(query: Query): Promise<number> {
  return (
    await query(`SELECT FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE ${IS_OWN_PUBLICATION}`)
  ).length;
}

/** Takes from a server all that an online upgrade has put there. Its slots are temporary, and go with their sessions. */
export async function unpublish(server: Endpoint, signal: AbortSignal): Promise<void> {
  const end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1 AND usename = user";
  while ((await queryServer(server, end, [APPLICATION])).length > 0) await sleep(20, undefined, { signal });
  await inEachDatabase(server, async (query) => {
    await query("SET synchronous_commit = local");
    const own = `SELECT pubname AS name FROM pg_publication WHERE ${IS_OWN_PUBLICATION}`;
    for (const name of namesOf(await query(own))) await unnoticed(query, `DROP PUBLICATION ${name}`, signal);
    if ((await query(FIND_GUARD)).length > 0) for (const sql of DROP_GUARD) await unnoticed(query, sql, signal);
    return [];
  });
}

/** Runs DDL without the user's event triggers, which may write or refuse. No other session sees them off. */
async function unnoticed(query: Query, sql: string, signal: AbortSignal): Promise<void> {
  for (;;) {
    try {
      await query(`BEGIN; ${YIELDING}`);
      const muted = await query<{ oid: number; state: string }>(MUTE_EVENT_TRIGGERS);
      await query(sql);
      for (const { oid, state } of muted)
        await query("UPDATE pg_event_trigger SET evtenabled = $2 WHERE oid = $1", [oid, state]);
      return void (await query("COMMIT"));
    } catch (error) {
      // The guard may have released a table of a publication that is being dropped.
      const metGuard = codeOf(error) === "XX000" && messageOf(error).includes("tuple concurrently");
      if (!metGuard && !LOCK_NOT_HAD.includes(codeOf(error) ?? "")) throw error;
      await query("ROLLBACK");
      await sleep(500, undefined, { signal });
    }
  }
}
