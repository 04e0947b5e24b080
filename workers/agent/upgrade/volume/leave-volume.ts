import { runningServer, stopStrayServer } from "../../engines/postgres/private-server.ts";
import { releaseWal } from "../../engines/postgres/wal-slot.ts";
import type { AgentContext } from "../../protocol/protocol.ts";
import { withdraw } from "../online/upgrade-online.ts";
import { rollBack } from "../roll-back.ts";
import { siteOf, type UpgradeInput } from "../site.ts";
import type { SnapshotPlace } from "../snapshot/snapshot.ts";
import { clearScratch } from "./leftovers.ts";

/** Takes back what an upgrade did to the volume of a deleted cluster, and returns the version that it is left at. */
export async function leaveVolume(
  input: UpgradeInput & { snapshot?: SnapshotPlace; isOnline?: boolean },
  context: AgentContext,
): Promise<number> {
  const site = siteOf(input, context);
  await stopStrayServer(site.staged);
  // A new cluster of the same name may already serve from this volume.
  const server = await runningServer(site.old);
  if (!server && (await rollBack(input, context)) === "refused") return input.to;
  await releaseWal({ ...input, server }, context);
  if (input.isOnline) await withdraw({ ...input, server }, context);
  await clearScratch(site);
  return input.from;
}
