import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { deleteFiles } from "../../../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../../../shared/repository/deletion/proof.ts";
import { readSystemId } from "../../engines/postgres/control-file.ts";
import { stopStrayServer } from "../../engines/postgres/private-server.ts";
import { exists, move } from "../../files/durable-files.ts";
import type { AgentContext } from "../../protocol/protocol.ts";
import { schemaCopyOf } from "../checks/trial-upgrade.ts";
import { physicalCopyOf } from "../online/build-copy.ts";
import { siteOf, type UpgradeInput } from "../site.ts";
import { externalFoldersOf, tablespaceScratches } from "./external-folders.ts";
import { clearScratch, noteLeftovers } from "./leftovers.ts";
import { unbarOldFolder } from "./old-folder.ts";

/** Deletes the upgrade's scratch folders, and with `dropOld` the old version's folder, tablespaces and WAL. */
export async function tidyVolume(
  input: UpgradeInput & { dropOld: boolean; systemId?: string },
  context: AgentContext,
): Promise<void> {
  const site = siteOf(input, context);
  for (const folder of [site.staged, site.old, schemaCopyOf(site), physicalCopyOf(site)]) await stopStrayServer(folder);
  await unbarOldFolder(site);
  // Whatever the input says, the old folder goes only if a new one has taken over.
  if (input.dropOld && (await exists(site.old.path)) && (await exists(join(site.new.path, "PG_VERSION")))) {
    const proof = DeletionProof.succeeded(input.systemId, await readSystemId(site.new.path));
    await noteLeftovers(site, [...(await externalFoldersOf(site.old)), ...(await tablespaceScratches(site))]);
    await mkdir(site.work(), { recursive: true });
    // Renamed first, so that a half-deleted folder never bears a name that a member starts on.
    await move(site.old.path, site.work("dropped"));
    await deleteFiles(site.work("dropped"), proof);
  }
  await clearScratch(site);
}
