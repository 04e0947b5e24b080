import { Refusal } from "../../../shared/errors.ts";
import { requireStopped } from "../engines/postgres/private-server.ts";
import { loginOf } from "../engines/postgres/session.ts";
import { exists, move } from "../files/durable-files.ts";
import type { AgentContext } from "../protocol/protocol.ts";
import { settleOldFolder } from "./old-server.ts";
import { siteOf, type UpgradeInput } from "./site.ts";
import { bringHome, restoreSnapshot } from "./snapshot/restore-snapshot.ts";
import type { SnapshotPlace } from "./snapshot/snapshot.ts";
import { externalFoldersOf } from "./volume/external-folders.ts";
import { noteLeftovers } from "./volume/leftovers.ts";
import { oldFilesIntact, reopenOldFolder, unbarOldFolder } from "./volume/old-folder.ts";
import { sealOfNewFolder, writtenSince } from "./volume/seal.ts";

/** `refused`: the new version has committed something, so it stays. */
export type RollbackSource = "files" | "snapshot" | "refused";

/** Makes the old version startable again. It deletes nothing: what it replaces is moved into the scratch folder. */
export async function rollBack(
  input: UpgradeInput & { snapshot?: SnapshotPlace },
  context: AgentContext,
): Promise<RollbackSource> {
  const site = siteOf(input, context);
  for (const folder of [site.staged, site.new, site.old]) await requireStopped(folder);
  const seal = await sealOfNewFolder(site);
  if (seal && (await writtenSince(seal, site.new))) return "refused";
  await unbarOldFolder(site);
  const withdrawNewFolder = async (): Promise<void> => {
    if (seal) await move(site.new.path, site.work("withdrawn"));
  };

  const [restored, spoiled] = [site.work("restored"), site.work("spoiled")];
  if (!(await exists(restored))) {
    if (await oldFilesIntact(site)) {
      await withdrawNewFolder();
      await reopenOldFolder(site);
      // A run that was killed at its very end has already put the snapshot there.
      if (await exists(spoiled)) return "snapshot";
      await settleOldFolder(input, context);
      return "files";
    }
    if (!seal && (await exists(site.new.path))) {
      const doubt = `nothing tells whether ${site.new.path} holds newer commits than the snapshot`;
      throw new Refusal("NoWayBack", `${site.work()} was lost, so ${doubt}.`);
    }
    if (!input.snapshot) {
      const why = `A PostgreSQL ${site.new.version} server changed the files of ${site.old.path}`;
      throw new Refusal("NoWayBack", `${why}, and there is no snapshot.`);
    }
    const restoring = { ...site.old, path: site.work("restoring") };
    const login = await loginOf(input, context);
    await restoreSnapshot(site, { snapshot: input.snapshot, target: restoring, becomes: site.old, login }, context);
    await move(restoring.path, restored);
  }
  await withdrawNewFolder();
  await noteLeftovers(site, await externalFoldersOf(site.old));
  await bringHome(site, { ...site.old, path: restored });
  if (await exists(site.old.path)) await move(site.old.path, spoiled);
  await move(restored, site.old.path);
  return "snapshot";
}
