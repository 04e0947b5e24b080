import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, Refusal } from "../../../../shared/errors.ts";
import { abridged } from "../../../../shared/format.ts";
import { PRIVATE_PORT, withPrivateServer } from "../../engines/postgres/private-server.ts";
import { type Endpoint, namesOf, type Query, withSession } from "../../engines/postgres/session.ts";
import { settingOf } from "../carry-configuration.ts";
import type { Site } from "../site.ts";
import type { BuiltCopy } from "./build-copy.ts";
import { isPublished } from "./contents.ts";
import { VALUE_SETTINGS } from "./links.ts";
import type { Source } from "./source.ts";

const NAME = "refloat_upgrade";
const OWN = `pg_subscription s WHERE subname = '${NAME}' AND subdbid = (SELECT oid FROM pg_database WHERE datname = current_database())`;
/** The copy has the rows already, so each table is entered as ready. */
const ADD_TABLES = `INSERT INTO pg_subscription_rel (srsubid, srrelid, srsubstate)
  SELECT s.oid, c.oid, 'r' FROM pg_class c, ${OWN} AND c.oid = ANY ($1)`;
const UNHINDERED = {
  default_transaction_read_only: "off",
  default_transaction_isolation: "read committed",
  lock_timeout: "0",
  transaction_timeout: "0",
};
/** For the slots of previews. */
const SPARE_SLOTS = 10;
/** A worker's log line may come just after its connection has ended. */
const LOG_DELAY_MS = 200;

/** Where a preview's task reaches the copy's server. */
export function followerSocketOf(site: Site): string {
  return site.work("socket");
}

/** Runs a private server on the staged folder, which follows the live one. It is shut down cleanly afterwards. */
export async function withFollower<T>(
  site: Site,
  source: Source,
  { position, login }: BuiltCopy,
  abort: (cause: unknown) => void,
  use: (copy: Endpoint) => Promise<T>,
): Promise<T> {
  const { signal } = source.links;
  const count = source.relays.length;
  const origins = site.staged.version >= 18 ? "max_active_replication_origins" : "max_replication_slots";
  const settings = {
    max_replication_slots: `${SPARE_SLOTS}`,
    [origins]: `${Number(await settingOf(site.staged, origins)) + count + SPARE_SLOTS}`,
    max_logical_replication_workers: `${count + 1}`,
    max_worker_processes: `${count + 2}`,
    // A library's own workers, such as pg_cron's, would do their jobs a second time.
    shared_preload_libraries: "",
    archive_mode: "off",
    autovacuum: "on",
    wal_receiver_timeout: "0",
    wal_receiver_status_interval: "1",
    wal_retrieve_retry_interval: "100ms",
    log_line_prefix: "",
  };
  const alsoListenIn = followerSocketOf(site);
  await mkdir(alsoListenIn, { recursive: true, mode: 0o700 });
  return withPrivateServer(site.staged, { login, signal, settings, alsoListenIn }, async (copy, _, log) => {
    await withSession(copy, "postgres", makeOwner);
    for (const [at, { name, relay, publications, contents }] of source.databases.entries()) {
      if (!relay) continue;
      const port = PRIVATE_PORT + 1 + at;
      await relay.listen(join(copy.host, `.s.PGSQL.${port}`), async (side, cause) => {
        await sleep(LOG_DELAY_MS);
        abort(applyFailure(name, log()) ?? new Error(`Replication ended at the ${side} server: ${messageOf(cause)}`));
      });
      await withSession(copy, name, async (query) => {
        await query(`CREATE SUBSCRIPTION ${NAME} CONNECTION 'host=${copy.host} port=${port}' PUBLICATION ${publications.join()}
          WITH (connect = false, slot_name = '${relay.slot}', streaming = off)`);
        await query(`ALTER SUBSCRIPTION ${NAME} OWNER TO ${NAME}`);
        await query(ADD_TABLES, [contents.relations.filter(isPublished).map(({ oid }) => oid)]);
        // Each slot began somewhere before the copy's position, and skips what lies between.
        await query(`SELECT pg_replication_origin_advance('pg_' || s.oid, $1) FROM ${OWN}`, [position]);
        await query(`ALTER SUBSCRIPTION ${NAME} ENABLE`);
      });
    }
    return use(copy);
  });
}

/** A worker takes its owner's settings before its database's, so no default of the user's changes what it applies. */
async function makeOwner(query: Query): Promise<void> {
  await query(`CREATE ROLE ${NAME} SUPERUSER LOGIN`);
  const known = namesOf(await query("SELECT name FROM pg_settings"));
  for (const [name, value] of Object.entries({ ...VALUE_SETTINGS, ...UNHINDERED }))
    if (known.includes(name)) await query(`ALTER ROLE ${NAME} SET ${name} = '${value}'`);
}

/** Call it once no subscription is left. */
export async function dropOwner(query: Query): Promise<void> {
  await query(`DROP ROLE ${NAME}`);
}

export async function unsubscribe(query: Query): Promise<void> {
  await query(`ALTER SUBSCRIPTION ${NAME} DISABLE`);
  await query(`ALTER SUBSCRIPTION ${NAME} SET (slot_name = NONE)`);
  await query(`DROP SUBSCRIPTION ${NAME}`);
}

/** The error's DETAIL is left out, since it shows rows. */
function applyFailure(database: string, log: string): Refusal | undefined {
  const last = [
    ...log.matchAll(/^ERROR: +(.*)(?:\n(?!ERROR).*)*?\nCONTEXT: +(?:.*\n\t)*(processing remote data.*)/gm),
  ].at(-1);
  if (!last) return undefined;
  const what = `The copy cannot apply a change of database ${JSON.stringify(database)}: ${abridged(`${last[1]}, while ${last[2]}`, 600)}.`;
  return new Refusal("NotReplicable", `${what} Mend that, or upgrade without spec.online.`);
}
