import { setTimeout as sleep } from "node:timers/promises";
import { codeOf } from "../../../../shared/errors.ts";
import { type Endpoint, inEachDatabase, namesOf, type Query, queryServer } from "../../engines/postgres/session.ts";
import type { Relation } from "./contents.ts";
import { APPLICATION, batchesOf } from "./links.ts";

const PREFIX = "refloat_upgrade_";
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
  for (const [carriage, actions] of Object.entries(PUBLISHED)) {
    const tables = relations.filter((one) => one.carriage === carriage).map(({ name }) => `ONLY ${name}`);
    for (const batch of batchesOf(tables, TABLES_EACH)) {
      const name = PREFIX + (names.length + 1);
      await unnoticed(
        query,
        `CREATE PUBLICATION ${name} FOR TABLE ${batch.join()} WITH (publish = '${actions}')`,
        signal,
      );
      names.push(name);
    }
  }
  return names;
}

/** Takes from a server all that an online upgrade has put there. Its slots are temporary, and go with their sessions. */
export async function unpublish(server: Endpoint, signal: AbortSignal): Promise<void> {
  const end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1 AND usename = user";
  while ((await queryServer(server, end, [APPLICATION])).length > 0) await sleep(20, undefined, { signal });
  await inEachDatabase(server, async (query) => {
    await query("SET synchronous_commit = local");
    const own = `SELECT pubname AS name FROM pg_publication WHERE pubname ~ '^${PREFIX}[0-9]+$'`;
    for (const name of namesOf(await query(own))) await unnoticed(query, `DROP PUBLICATION ${name}`, signal);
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
      if (!LOCK_NOT_HAD.includes(codeOf(error) ?? "")) throw error;
      await query("ROLLBACK");
      await sleep(500, undefined, { signal });
    }
  }
}
