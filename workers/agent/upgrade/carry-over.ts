import type { Finding } from "../../../shared/resources/operations/rehearsal.ts";
import {
  described,
  type Endpoint,
  inEachDatabase,
  namesOf,
  queryServer,
  withSession,
} from "../engines/postgres/session.ts";
import { about, blocker, risk } from "../protocol/findings.ts";

/** What pg_upgrade leaves behind, and an upgrade puts into the new folder itself. */
export interface CarryOver {
  subscriptions: Subscription[];
  /** Extensions that are not the install user's. Roles keep their OIDs. */
  extensionOwners: { database: string; name: string; owner: string }[];
  /** Those of ALTER ROLE ALL SET, as `name=value`. */
  settingsForAll: string[];
}

export interface Subscription {
  name: string;
  database: string;
  enabled: boolean;
  /** The last of the publisher's commits that the subscription has applied. */
  position: string | null;
  tables: { oid: string; name: string; state: string; position: string | null }[];
}

/** From this version on, pg_upgrade keeps a subscription's state by itself. */
const KEEPS_SUBSCRIPTIONS = 17;
/** Not begun, and ready. In any other state a worker is midway through the table's first copy. */
const AT_REST = ["i", "r"];

const SUBSCRIPTIONS = `SELECT subname AS name, datname AS database, subenabled AS enabled, remote_lsn::text AS position
  FROM pg_subscription s JOIN pg_database d ON d.oid = subdbid
  LEFT JOIN pg_replication_origin_status ON external_id = 'pg_' || s.oid ORDER BY 2, 1`;
const THIS_ONE = "subname = $1 AND subdbid = (SELECT oid FROM pg_database WHERE datname = current_database())";
const TABLES = `SELECT srrelid::text AS oid, srrelid::regclass::text AS name, srsubstate AS state, srsublsn::text AS position
  FROM pg_subscription_rel JOIN pg_subscription s ON s.oid = srsubid WHERE ${THIS_ONE} ORDER BY 2`;
// Tables keep their OIDs. ALTER SUBSCRIPTION … REFRESH would need the publisher, and would copy them anew.
const ADD_TABLES = `INSERT INTO pg_subscription_rel (srsubid, srrelid, srsubstate, srsublsn)
  SELECT s.oid, t.oid, t.state::"char", t.position FROM pg_subscription s,
    jsonb_to_recordset($2) AS t (oid oid, state text, position pg_lsn) WHERE ${THIS_ONE}`;
const ADVANCE = `SELECT pg_replication_origin_advance('pg_' || oid, $2) FROM pg_subscription WHERE ${THIS_ONE}`;
// ALTER SUBSCRIPTION would fire the user's event triggers, which may write.
const ENABLE = `UPDATE pg_subscription SET subenabled = true WHERE ${THIS_ONE}`;
const EXTENSION_OWNERS =
  "SELECT current_database() AS database, extname AS name, extowner::text AS owner FROM pg_extension WHERE extowner <> 10";
// No statement changes an extension's owner.
const GIVE_EXTENSION = `WITH given AS (UPDATE pg_extension SET extowner = $2 WHERE extname = $1 AND extowner = 10 RETURNING oid, extowner)
  INSERT INTO pg_shdepend SELECT d.oid, 'pg_extension'::regclass, given.oid, 0, 'pg_authid'::regclass, extowner, 'o'
  FROM given, pg_database d WHERE datname = current_database()`;
const FOR_ALL = "FROM pg_db_role_setting WHERE setdatabase = 0 AND setrole = 0";

export async function readSubscriptions(server: Endpoint): Promise<Subscription[]> {
  const subscriptions: Subscription[] = [];
  for (const found of await queryServer<Omit<Subscription, "tables">>(server, SUBSCRIPTIONS)) {
    const tables = await withSession(server, found.database, (query) =>
      query<Subscription["tables"][number]>(TABLES, [found.name]),
    );
    subscriptions.push({ ...found, tables });
  }
  return subscriptions;
}

/** The result is exact only on a server whose subscriptions do not run. */
export async function readCarryOver(old: Endpoint): Promise<CarryOver> {
  return {
    subscriptions: await readSubscriptions(old),
    extensionOwners: await inEachDatabase(old, (query) => query(EXTENSION_OWNERS)),
    settingsForAll: namesOf(await queryServer(old, `SELECT unnest(setconfig) AS name ${FOR_ALL}`)),
  };
}

/** Applies a CarryOver. Call it on a private server, where a subscription that is enabled does not start yet. */
export async function carryOver(
  fresh: Endpoint,
  { subscriptions, extensionOwners, settingsForAll }: CarryOver,
  from: number,
): Promise<void> {
  for (const { name, database, enabled, position, tables } of from < KEEPS_SUBSCRIPTIONS ? subscriptions : []) {
    await withSession(fresh, database, async (query) => {
      await query(ADD_TABLES, [name, JSON.stringify(tables)]);
      if (position) await query(ADVANCE, [name, position]);
      if (enabled) await query(ENABLE, [name]);
    });
  }
  for (const { database, name, owner } of extensionOwners)
    await withSession(fresh, database, (query) => query(GIVE_EXTENSION, [name, owner]));
  if (settingsForAll.length === 0) return;
  await withSession(fresh, "postgres", async (query) => {
    // ALTER ROLE would quote a list such as search_path as one name.
    await query(`DELETE ${FOR_ALL}`);
    await query("INSERT INTO pg_db_role_setting VALUES (0, 0, $1)", [settingsForAll]);
  });
}

/** A subscription whose first copy is under way cannot go on where it stopped. */
export function checkFirstCopies(subscriptions: Subscription[]): Finding[] {
  const copying = subscriptions.flatMap((subscription) =>
    subscription.tables
      .filter(({ state }) => !AT_REST.includes(state))
      .map(({ name }) => `${name} (${described(subscription)})`),
  );
  return about(copying, (names) =>
    blocker(
      "Subscriptions",
      `Subscriptions are still making their first copy of ${names}.`,
      "Wait until pg_subscription_rel shows each as ready.",
    ),
  );
}

export function checkEnabledSubscriptions(subscriptions: Subscription[]): Finding[] {
  return about(subscriptions.filter(({ enabled }) => enabled).map(described), (names) =>
    risk(
      "Subscriptions",
      `Subscriptions stop for the upgrade, and then go on where they were: ${names}. Once they have, an undo would miss the rows that they applied since.`,
      "See that each publisher can keep its WAL for the downtime.",
    ),
  );
}

/** For a snapshot that an undo goes back to. */
export function checkRewoundSubscriptions(subscriptions: Subscription[]): Finding[] {
  return about(subscriptions.map(described), (names) =>
    risk(
      "Subscriptions",
      `The publishers will not send again what these subscriptions have applied since the snapshot: ${names}.`,
      "Afterwards, empty their tables and create each subscription again.",
    ),
  );
}
