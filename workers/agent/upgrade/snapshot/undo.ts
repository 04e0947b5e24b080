import { dirname } from "node:path";
import { Refusal } from "../../../../shared/errors.ts";
import { readManifest } from "../../../../shared/repository/manifest.ts";
import { sizesOfParts } from "../../../../shared/repository/manifest-schema.ts";
import { snapshotFolders, tablespaceFolder, tablespacesIn } from "../../../../shared/repository/snapshot-layout.ts";
import type { Finding } from "../../../../shared/resources/operations/rehearsal.ts";
import { requireStopped, withPrivateServer } from "../../engines/postgres/private-server.ts";
import { loginOf } from "../../engines/postgres/session.ts";
import { dropSlot } from "../../engines/postgres/wal-slot.ts";
import { exists, move, namesIn, readRecord, remove, writeRecord } from "../../files/durable-files.ts";
import { refuseBlockers } from "../../protocol/findings.ts";
import type { AgentContext } from "../../protocol/protocol.ts";
import { withTaskStore } from "../../task-store.ts";
import { checkRewoundSubscriptions, readSubscriptions } from "../carry-over.ts";
import { checkPrograms, checkUnused } from "../checks/check-site.ts";
import { type Need, shortages } from "../checks/check-space.ts";
import { takeInventory, tally } from "../checks/inventory.ts";
import { withOldServer } from "../old-server.ts";
import { unpublish } from "../online/publications.ts";
import { type Site, siteOf, type UpgradeInput } from "../site.ts";
import { externalFoldersOf } from "../volume/external-folders.ts";
import { clearScratch, noteLeftovers, occupiedPaths } from "../volume/leftovers.ts";
import { isDisabled } from "../volume/old-folder.ts";
import { type Seal, sealOfNewFolder, sealStagedFolder } from "../volume/seal.ts";
import type { NextTimeline, SnapshotFork } from "./new-timeline.ts";
import { bringHome, restoreSnapshot } from "./restore-snapshot.ts";
import { checkSnapshotCurrent, type SnapshotPlace } from "./snapshot.ts";

/* An undo is an upgrade whose new folder comes from a snapshot: `old` is the present, and `new` the earlier version. */

const STAGED = "staged.json";

/** Restores the snapshot beside the present database, which it neither reads nor needs. */
export async function stageSnapshot(
  input: UpgradeInput & { source: SnapshotPlace; next?: NextTimeline },
  context: AgentContext,
): Promise<{ findings: Finding[]; fork?: SnapshotFork }> {
  const site = siteOf(input, context);
  refuseBlockers(await checkPrograms([site.old, site.new], input));
  await requireRoomForName(site);
  await requireStopped(site.staged);
  await clearScratch(site);
  const own = await externalFoldersOf(site.new);
  refuseBlockers(checkUnused((await occupiedPaths(site)).filter((path) => !own.includes(path))));
  const short = await shortages(await needsOf(site, input.source, context));
  if (short.length > 0) throw new Refusal("NoSpace", `The snapshot needs ${short.join(", and ")}. Enlarge the volume.`);

  const login = await loginOf(input, context);
  const fork = await restoreSnapshot(
    site,
    { snapshot: input.source, target: site.staged, becomes: site.new, login, next: input.next },
    context,
  );
  const [found, subscriptions] = await withPrivateServer(
    site.staged,
    { login, signal: context.signal },
    async (server) => {
      // An online upgrade's snapshot has its publications.
      await unpublish(server, context.signal);
      return Promise.all([takeInventory(server), readSubscriptions(server)]);
    },
  );
  await writeRecord(site.work(STAGED), tally(found));
  return { findings: checkRewoundSubscriptions(subscriptions), fork };
}

/** Gives the staged snapshot its real name. The present folder stays as it is, so a failure can go back to it. */
export async function swapInSnapshot(input: UpgradeInput, context: AgentContext): Promise<Seal> {
  const site = siteOf(input, context);
  const seal = await sealOfNewFolder(site);
  if (seal) return seal;
  const found = await readRecord<string>(site.work(STAGED));
  if (found === undefined) throw new Refusal("StagingLost", `The restored snapshot is no longer in ${site.work()}.`);

  await requireStopped(site.old);
  await checkSnapshotCurrent(site);
  await withOldServer(input, context, (present) => dropSlot(present, input.id));
  await requireRoomForName(site);
  await noteLeftovers(site, await externalFoldersOf(site.new));
  await remove(site.work("displaced"));
  if (await exists(site.new.path)) await move(site.new.path, site.work("displaced"));
  await bringHome(site, site.staged);
  const sealed = await sealStagedFolder(site, found);
  await move(site.staged.path, site.new.path);
  return sealed;
}

/** What an upgrade by links left of the earlier folder can never start again. Anything else may hold data. */
async function requireRoomForName(site: Site): Promise<void> {
  if (!(await namesIn(site.new.path)).length || (await isDisabled(site.new))) return;
  refuseBlockers(checkUnused([site.new.path]));
}

function needsOf(site: Site, { storage, folder }: SnapshotPlace, context: AgentContext): Promise<Need[]> {
  const { base, tail } = snapshotFolders(folder);
  const home = site.work();
  return withTaskStore(storage, context, async (store) => {
    const need = async (piece: string, wanted: string): Promise<Need> => {
      const { rawBytes } = sizesOfParts(await readManifest(store, piece));
      let path = wanted;
      while (!(await exists(path))) path = dirname(path);
      return { path, bytes: rawBytes };
    };
    const needs = [await need(base, home), await need(tail, home)];
    for (const [oid, location] of Object.entries(tablespacesIn(await readManifest(store, tail)))) {
      needs.push(await need(tablespaceFolder(base, oid), location));
    }
    return needs;
  });
}
