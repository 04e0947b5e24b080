import { codeOf, messageOf, Refusal } from "../../../../shared/errors.ts";
import type { AgentContext } from "../../protocol/protocol.ts";
import { withOldServer } from "../../upgrade/old-server.ts";
import type { UpgradeInput } from "../../upgrade/site.ts";
import { type Endpoint, queryServer } from "./session.ts";

/** A regular expression for the names of an upgrade's slots. */
export const UPGRADE_SLOTS = "^refloat_[0-9a-f]{8}_";
const SLOTS_UNAVAILABLE = ["53400", "55000"];

/** Makes the server keep all WAL from now on, across restarts too. */
export async function holdWal(server: Endpoint, id: string): Promise<void> {
  await dropSlot(server, id);
  try {
    await queryServer(server, "SELECT pg_create_physical_replication_slot($1, true)", [slotName(id)]);
  } catch (error) {
    if (!SLOTS_UNAVAILABLE.includes(codeOf(error) ?? "")) throw error;
    throw new Refusal(
      "SlotUnavailable",
      `The snapshot needs a replication slot: ${messageOf(error)}. ` +
        "Set wal_level to replica or higher, and leave one of max_replication_slots free.",
    );
  }
}

export async function dropSlot(server: Endpoint, id: string): Promise<void> {
  const sql = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1";
  await queryServer(server, sql, [slotName(id)]);
}

/** Drops the slot of an upgrade that was given up, which would otherwise fill the volume. */
export function releaseWal(input: UpgradeInput, context: AgentContext): Promise<void> {
  return withOldServer(input, context, (server) => dropSlot(server, input.id));
}

export function slotName(id: string): string {
  return `refloat_${id.replaceAll("-", "_")}`;
}
