import { ARCHIVE_SLOT } from "../../../../shared/engines/postgres/archive-slot.ts";
import { lastLines, ProgramFailed } from "../../../../shared/process/run-program.ts";
import type { Finding } from "../../../../shared/resources/operations/rehearsal.ts";
import { type Endpoint, namesOf, queryServer, replicationEnv } from "../../engines/postgres/session.ts";
import { about, blocker, risk, warning } from "../../protocol/findings.ts";
import type { AgentContext } from "../../protocol/protocol.ts";
import { runTool, type Site, type UpgradeInput } from "../site.ts";
import { tablespacesOf } from "../volume/external-folders.ts";

const SLOTS = `SELECT slot_name AS name, slot_type = 'logical' AS logical, active
  FROM pg_replication_slots WHERE NOT temporary AND slot_name <> '${ARCHIVE_SLOT}' ORDER BY 1`;
const ROOM_FOR_SLOT = `SELECT current_setting('wal_level') <> 'minimal'
  AND (SELECT count(*) FROM pg_replication_slots) < current_setting('max_replication_slots')::int AS room`;
/** pg_upgrade carries over the logical slots of this version and later ones. */
export const KEEPS_LOGICAL_SLOTS = 17;
const CONNECTION_REFUSED = /pg_hba\.conf|max_wal_senders|authentication failed|no password supplied/;

export async function checkSlots(old: Endpoint, { from, server }: UpgradeInput): Promise<Finding[]> {
  const slots = await queryServer<{ name: string; logical: boolean; active: boolean }>(old, SLOTS);
  const logical = slots.filter((slot) => slot.logical);
  const kept = from >= KEEPS_LOGICAL_SLOTS;
  return [
    ...about(namesOf(kept ? [] : logical), (names) =>
      risk(
        "ReplicationSlots",
        `Logical replication slots will be lost, with the changes that were not read from them: ${names}.`,
        "Drop them, or create them again afterwards and let their consumers copy the data anew.",
      ),
    ),
    // On a stopped database no slot is active, and pg_upgrade tells whether one has changes left.
    ...about(namesOf(kept && server ? logical.filter(({ active }) => !active) : []), (names) =>
      risk(
        "ReplicationSlots",
        `Nothing reads these logical replication slots, and the upgrade goes back if one has changes left at the stop: ${names}.`,
        "Start their consumers, or drop them.",
      ),
    ),
    ...about(namesOf(slots.filter((slot) => !slot.logical)), (names) =>
      warning(
        "ReplicationSlots",
        `Physical replication slots will be lost: ${names}.`,
        "Standbys outside this cluster need a new slot and a new base backup.",
      ),
    ),
  ];
}

/** What the snapshot will ask of the server. */
export async function checkSnapshotNeeds(site: Site, old: Endpoint, context: AgentContext): Promise<Finding[]> {
  const findings: Finding[] = [];
  const [row] = await queryServer<{ room: boolean }>(old, ROOM_FOR_SLOT);
  if (!row?.room) {
    const mend = "Set wal_level to replica or higher, and leave one of max_replication_slots free.";
    findings.push(blocker("Snapshot", "The snapshot needs a replication slot.", mend));
  }
  // With tablespaces the files are read directly, and not through pg_basebackup.
  if ((await tablespacesOf(site.old)).length > 0) return findings;
  const args = ["--no-psqlrc", "--no-password", "--dbname=replication=true", "--command=IDENTIFY_SYSTEM"];
  await runTool(site.old, "psql", args, { env: await replicationEnv(old, context) }).catch((error) => {
    if (!(error instanceof ProgramFailed) || !CONNECTION_REFUSED.test(error.output)) throw error;
    const problem = `The snapshot needs a replication connection: ${lastLines(error.output, 1)}.`;
    const user = old.replication?.user ?? old.user;
    const mend = `Give ${user} a replication entry in pg_hba.conf, and leave one of max_wal_senders free.`;
    findings.push(blocker("Snapshot", problem, mend));
  });
  return findings;
}
