import { formatBytes } from "../../../../shared/format.ts";
import type { Finding } from "../../../../shared/resources/operations/rehearsal.ts";
import { described, type Endpoint, inEachDatabase, namesOf, queryServer } from "../../engines/postgres/session.ts";
import { UPGRADE_SLOTS } from "../../engines/postgres/wal-slot.ts";
import { about, blocker, risk, warning } from "../../protocol/findings.ts";
import type { AgentContext } from "../../protocol/protocol.ts";
import { KEEPS_LOGICAL_SLOTS } from "../checks/check-slots.ts";
import type { UpgradeInput } from "../site.ts";
import { RELATIONS } from "./contents.ts";
import { checkPooler } from "./pgbouncer.ts";
import type { OnlineOptions } from "./request.ts";

const PLAIN = "or upgrade without spec.online.";
const [OLDEST, RISKY_BYTES, CARRIED_PER_SECOND] = [13, 256 * 2 ** 20, 25 * 2 ** 20];
/** A restart, and on Kubernetes a new pod. */
const RESTART_SECONDS = { local: 1, pods: 10 };
/** Beside one for each database: one holds WAL, one takes the comparison's position, and one is the snapshot's. */
const MORE = { slots: 3, senders: 2 };

const SETTINGS = `SELECT current_setting('wal_level') AS level, current_setting('synchronous_standby_names') AS standbys,
  current_setting('max_replication_slots')::int - (SELECT count(*)::int FROM pg_replication_slots WHERE slot_name !~ '${UPGRADE_SLOTS}') AS slots,
  current_setting('max_wal_senders')::int - (SELECT count(*)::int FROM pg_stat_replication) AS senders`;
const HAS_TABLES = `SELECT FROM (${RELATIONS}) r WHERE carriage IN ('keyed', 'keyless') LIMIT 1`;
const LACKS_PLPGSQL =
  "SELECT current_database() AS name WHERE NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'plpgsql')";
const LOGICAL_SLOTS =
  "SELECT slot_name AS name FROM pg_replication_slots WHERE slot_type = 'logical' AND NOT temporary";

const CARRIED = `
  WITH found AS (
    SELECT oid, name FROM (${RELATIONS}) r WHERE carriage = 'unlogged' OR carriage = 'keyless'
      AND pg_stat_get_tuples_updated(oid) + pg_stat_get_tuples_deleted(oid) > 0
    UNION ALL SELECT 'pg_largeobject'::regclass, 'the large objects' WHERE EXISTS (SELECT FROM pg_largeobject))
  SELECT name, current_database() AS database, coalesce(pg_table_size(oid), 0)::float8 AS bytes FROM found`;

// PostgreSQL takes a function's word that it is immutable.
const RECOMPUTED = `
  SELECT DISTINCT format('%s.%I', attrelid::regclass, attname) AS name, current_database() AS database
  FROM pg_attribute JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)
    JOIN pg_depend ON refclassid = 'pg_proc'::regclass
      AND (classid, objid, objsubid) IN (('pg_attrdef'::regclass, d.oid, 0), ('pg_class'::regclass, attrelid, attnum))
    JOIN pg_proc p ON p.oid = refobjid
  WHERE attgenerated = 's' AND NOT EXISTS (SELECT FROM pg_depend e
    WHERE e.classid = 'pg_proc'::regclass AND e.objid = p.oid AND e.deptype = 'e') ORDER BY 1`;

/** What an online upgrade needs beyond a plain one, and how long it will be down. */
export async function checkOnline(
  live: Endpoint,
  input: UpgradeInput & { online: OnlineOptions; layout?: object },
  context: AgentContext,
): Promise<{ findings: Finding[]; downtimeSeconds?: number }> {
  if (input.from < OLDEST)
    return {
      findings: [
        blocker("Online", `An online upgrade needs PostgreSQL ${OLDEST} or later.`, "Upgrade without spec.online."),
      ],
    };
  const slots = input.from >= KEEPS_LOGICAL_SLOTS ? namesOf(await queryServer(live, LOGICAL_SLOTS)) : [];
  const carried = await inEachDatabase(live, (query) =>
    query<{ name: string; database: string; bytes: number }>(CARRIED),
  );
  const bytes = carried.reduce((sum, one) => sum + one.bytes, 0);
  const recomputed = await inEachDatabase(live, (query) => query<{ name: string; database: string }>(RECOMPUTED));
  const { pgbouncer } = input.online;
  const findings = [
    ...(await checkPublishing(live)),
    ...about(slots, (names) =>
      blocker(
        "Online",
        `The copy has WAL of its own, so these logical replication slots cannot go on there: ${names}.`,
        `Drop them, ${PLAIN}`,
      ),
    ),
    ...about(carried.sort((a, b) => b.bytes - a.bytes).map(described), (names) =>
      (bytes > RISKY_BYTES ? risk : warning)(
        "OnlineDowntime",
        `Changes to these are not replicated, so about ${formatBytes(bytes)} may be copied while the database is down: ${names}.`,
        "That takes less time for a table that is logged and has a primary key.",
      ),
    ),
    ...about(recomputed.map(described), (names) =>
      risk(
        "GeneratedColumns",
        `The copy computes these columns itself, with functions of your own, and with other settings than your sessions have: ${names}.`,
        `Make sure that each function depends on its arguments alone, and not on a time zone, say; ${PLAIN}`,
      ),
    ),
    ...(pgbouncer ? await checkPooler(pgbouncer, context) : []),
  ];
  const restart = RESTART_SECONDS[input.layout ? "pods" : "local"];
  return { findings, downtimeSeconds: Math.round(restart + bytes / CARRIED_PER_SECOND) };
}

/** Whether the live server can feed a copy. */
export async function checkPublishing(live: Endpoint): Promise<Finding[]> {
  const [found] = await queryServer<{ level: string; standbys: string; slots: number; senders: number }>(
    live,
    SETTINGS,
  );
  if (!found) throw new Error("The server did not tell its settings.");
  const databases = (await inEachDatabase(live, (query) => query(HAS_TABLES))).length;
  const restart = `and restart the server, which Refloat does not do unasked; ${PLAIN}`;
  const room = (setting: string, free: number, needed: number): Finding[] =>
    free < needed
      ? [
          blocker(
            "Online",
            `An online upgrade needs ${needed} of ${setting}, and ${free} are free.`,
            `Raise it by ${needed - free} ${restart}`,
          ),
        ]
      : [];
  const findings = [
    ...room("max_replication_slots", found.slots, databases + MORE.slots),
    ...room("max_wal_senders", found.senders, databases + MORE.senders),
  ];
  if (found.level !== "logical")
    findings.unshift(
      blocker("Online", `An online upgrade needs wal_level logical, and it is ${found.level}.`, `Set it ${restart}`),
    );
  if (found.standbys.includes("*")) {
    const problem =
      "synchronous_standby_names has *, so commits could come to wait for the copy and not for a standby.";
    findings.push(blocker("Online", problem, `Name the standbys, ${PLAIN}`));
  }
  const lacking = namesOf(await inEachDatabase(live, (query) => query<{ name: string }>(LACKS_PLPGSQL)));
  const lack = (names: string): Finding =>
    blocker(
      "Online",
      `An online upgrade needs PL/pgSQL, which these databases lack: ${names}.`,
      `Run CREATE EXTENSION plpgsql there, ${PLAIN}`,
    );
  return [...findings, ...about(lacking, lack)];
}
