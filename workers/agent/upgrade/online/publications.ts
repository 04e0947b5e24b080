import { setTimeout as sleep } from "node:timers/promises";
import { codeOf } from "../../../../shared/errors.ts";
import { type Endpoint, inEachDatabase, namesOf, type Query, queryServer } from "../../engines/postgres/session.ts";
import { batchesOf } from "../batches.ts";
import { KEY, type Relation } from "./contents.ts";
import { DROP_GUARD, makeGuard, PUBLICATION } from "./guard.ts";
import { APPLICATION } from "./links.ts";
import { type OnHolder, tellingLockHolder } from "./lock-holder.ts";
import { SourceChanged } from "./request.ts";

const IS_OWN = `pubname ~ '^${PUBLICATION}[0-9]+$'`;

/** Making or dropping a publication takes a lock for each table, and the application shares the server's room for locks. */
const TABLES_EACH = 250;
/** The server refuses an update or a delete that it would have to publish without a key. */
const PUBLISHED = { keyed: "insert, update, delete, truncate", keyless: "insert, truncate" };
/** In a deadlock, this session gives way before the application's does. */
const YIELDING = "SET LOCAL deadlock_timeout = '100ms'; SET LOCAL lock_timeout = '500ms'";
const LOCK_NOT_HAD = ["55P03", "40P01", "57014"];

/** A table or its schema has gone, or it has become unlogged. */
const NO_LONGER_PUBLISHABLE = ["42P01", "3F000", "22023"];
const KEYS_KEPT = `SELECT FROM pg_class c WHERE oid = ANY ($1) AND ${KEY} = ANY ($2)`;
/** A migration that began before the guard does not fire it. Asking for a size waits behind its lock, and keeps none. */
const AWAIT_MIGRATIONS = `SELECT pg_relation_size(relation) FROM pg_locks JOIN pg_database d ON d.oid = database
  WHERE locktype = 'relation' AND mode = 'AccessExclusiveLock' AND datname = current_database()`;

const MUTE_EVENT_TRIGGERS = `UPDATE pg_event_trigger t SET evtenabled = 'D' FROM pg_event_trigger was
  WHERE was.oid = t.oid AND was.evtenabled <> 'D' RETURNING t.oid, was.evtenabled AS state`;

/** Tables are named one by one, so that a table which is made later is not published without a key. Returns the names. */
export async function publish(query: Query, relations: readonly Relation[], signal: AbortSignal): Promise<string[]> {
  const carriedAs = (wanted: string): Relation[] => relations.filter(({ carriage }) => carriage === wanted);
  if (carriedAs("keyed").length > 0) {
    await unnoticed(query, makeGuard(carriedAs("keyed"), TABLES_EACH), signal);
    await query(AWAIT_MIGRATIONS);
  }
  const changed = new SourceChanged("DDL changed a table while it was being published");
  const names: string[] = [];
  for (const [carriage, actions] of Object.entries(PUBLISHED)) {
    for (const batch of batchesOf(carriedAs(carriage), TABLES_EACH)) {
      const [name, tables] = [PUBLICATION + (names.length + 1), batch.map((table) => `ONLY ${table.name}`).join()];
      const lock = async (): Promise<void> => {
        // lock_timeout is for each table, while those before it stay locked.
        await query("SET LOCAL statement_timeout = '500ms'");
        await query(`LOCK ${tables} IN SHARE UPDATE EXCLUSIVE MODE; SET LOCAL statement_timeout = 0`);
        if (carriage !== "keyed") return;
        const kept = await query(KEYS_KEPT, [batch.map(({ oid }) => oid), batch.map(({ key }) => key)]);
        if (kept.length < batch.length) throw changed;
      };
      const create = `CREATE PUBLICATION ${name} FOR TABLE ${tables} WITH (publish = '${actions}')`;
      await unnoticed(query, create, signal, lock).catch((error) => {
        throw NO_LONGER_PUBLISHABLE.includes(codeOf(error) ?? "") ? changed : error;
      });
      names.push(name);
    }
  }
  return names;
}

export async function countPublished(query: Query): Promise<number> {
  return (await query(`SELECT FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE ${IS_OWN}`))
    .length;
}

/** Takes from a server all that an online upgrade has put there. Its slots are temporary, and go with their sessions. */
export async function unpublish(server: Endpoint, signal: AbortSignal, onHolder: OnHolder = () => {}): Promise<void> {
  const end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1 AND usename = user";
  while ((await queryServer(server, end, [APPLICATION])).length > 0) await sleep(20, undefined, { signal });
  await inEachDatabase(server, async (query) => {
    await query("SET synchronous_commit = local");
    const own = `SELECT pubname AS name FROM pg_publication WHERE ${IS_OWN}`;
    await tellingLockHolder(server, query, onHolder, async () => {
      for (const name of namesOf(await query(own))) await unnoticed(query, `DROP PUBLICATION ${name}`, signal);
      for (const { sql } of await query<{ sql: string }>(DROP_GUARD)) await unnoticed(query, sql, signal);
    });
    return [];
  });
}

/** Runs DDL without the user's event triggers, which may write or refuse. No other session sees them off. */
async function unnoticed(query: Query, sql: string, signal: AbortSignal, first?: () => Promise<void>): Promise<void> {
  for (;;) {
    try {
      await query(`BEGIN; ${YIELDING}`);
      await first?.();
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
