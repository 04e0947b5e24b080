import { Refusal } from "../../../shared/errors.ts";
import { firstFew } from "../../../shared/format.ts";
import { requireStopped, withPrivateServer } from "../engines/postgres/private-server.ts";
import type { Endpoint, Login } from "../engines/postgres/session.ts";
import { dropSlot } from "../engines/postgres/wal-slot.ts";
import { move } from "../files/durable-files.ts";
import { refuseBlockers } from "../protocol/findings.ts";
import type { AgentContext } from "../protocol/protocol.ts";
import { type CarryOver, carryOver, checkFirstCopies, readCarryOver } from "./carry-over.ts";
import { checkContents, requirePrimary } from "./checks/check-contents.ts";
import { checkFolders, checkPrograms, requireDatabase } from "./checks/check-site.ts";
import { differences, type Item, takeInventory, tally } from "./checks/inventory.ts";
import { withOldServer } from "./old-server.ts";
import { unpublish } from "./online/publications.ts";
import { runUpgrade } from "./pg-upgrade.ts";
import { type Site, siteOf, type UpgradeInput } from "./site.ts";
import { checkSnapshotCurrent } from "./snapshot/snapshot.ts";
import { walFolderFor } from "./volume/external-folders.ts";
import { claimNewPlaces } from "./volume/leftovers.ts";
import { makeNewFolder, readBirthmarks } from "./volume/new-folder.ts";
import { oldFilesIntact, recordOldFiles, reopenOldFolder } from "./volume/old-folder.ts";
import { type Seal, sealOfNewFolder, sealStagedFolder } from "./volume/seal.ts";

/**
 * Upgrades the stopped database. The new folder gets its real name last, by one rename, so a run that is killed
 * earlier has left nothing that a member could start on, and the next run begins again from the old folder.
 */
export async function upgradeData(input: UpgradeInput, context: AgentContext): Promise<Seal> {
  const { signal, report } = context;
  const site = siteOf(input, context);
  const seal = await sealOfNewFolder(site);
  if (seal) return seal;

  refuseBlockers(await checkPrograms([site.old, site.new], input));
  await requireDatabase(site);
  refuseBlockers(await checkFolders(site));
  await requireStopped(site.staged);
  await requireStopped(site.old);
  if (!(await oldFilesIntact(site))) {
    throw new Refusal("OldFilesChanged", `The files of ${site.old.path} changed after they were linked.`);
  }
  await reopenOldFolder(site);
  await checkSnapshotCurrent(site);

  const prepared = await withOldServer(input, context, async (old) => {
    await dropSlot(old, input.id);
    return prepareStaged(site, old, input, signal);
  });
  const { login } = prepared;
  report({ message: `Running pg_upgrade from ${input.from} to ${input.to}.` });
  await runUpgrade(site, input, login, signal);
  await recordOldFiles(site);

  report({ message: "Comparing the new database with the old one." });
  const after = await withPrivateServer(site.staged, { login, signal }, async (fresh) => {
    // Data that was restored from during an online upgrade has its publications, and pg_upgrade leaves their guard behind.
    await unpublish(fresh, signal);
    return completeStaged(fresh, prepared, input);
  });
  const sealed = await sealStagedFolder(site, tally(after));
  await move(site.staged.path, site.new.path);
  return sealed;
}

/** What was read from the old version before pg_upgrade. */
interface Prepared {
  login: Login;
  before: Item[];
  carried: CarryOver;
}

/** Makes the empty staged folder. `old` is a private server of the old version. */
export async function prepareStaged(
  site: Site,
  old: Endpoint,
  input: UpgradeInput,
  signal: AbortSignal,
): Promise<Prepared> {
  await requirePrimary(old);
  const marks = await readBirthmarks(site, old);
  await claimNewPlaces(site);
  const wal = await walFolderFor(site, input.to);
  // The database may be down, so these run side by side. Each ends before a failure of another is reported.
  const contents = checkContents(old, input);
  const inventory = takeInventory(old);
  const leftBehind = readCarryOver(old);
  const folder = makeNewFolder(site, marks, { signal, wal });
  await Promise.allSettled([contents, inventory, leftBehind, folder]);
  refuseBlockers([...(await contents), ...checkFirstCopies((await leftBehind).subscriptions)]);
  refuseBlockers(await folder);
  return { login: { user: marks.installUser }, before: await inventory, carried: await leftBehind };
}

/** Adds what pg_upgrade has left behind, and refuses a result that differs from the old version. */
export async function completeStaged(
  fresh: Endpoint,
  { before, carried }: Prepared,
  input: UpgradeInput,
): Promise<Item[]> {
  await carryOver(fresh, carried, input.from);
  const after = await takeInventory(fresh);
  const changed = differences(before, after);
  if (changed.length === 0) return after;
  throw new Refusal("DataDiffers", `The upgraded database differs from the old one: ${firstFew(changed)}.`);
}
