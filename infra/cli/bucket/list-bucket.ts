import { knownBackups } from "../../../shared/database/history/load-history.ts";
import {
  describeBackups,
  describeTimelines,
  type HistoryBackup,
  type HistoryView,
} from "../../../shared/database/history/timeline.ts";
import { messageOf } from "../../../shared/errors.ts";
import { formatBytes } from "../../../shared/format.ts";
import { buildHistory } from "../../../shared/recovery/history.ts";
import { EXIT, type ExitCode } from "../program/exit-codes.ts";
import { describeListings, type Listing } from "../terminal/backup-table.ts";
import { type OutputOptions, print, remark, show } from "../terminal/output.ts";
import {
  type BucketOptions,
  chosenBackups,
  nothingStored,
  readStoredHistory,
  type Shelf,
  type StoredDatabase,
  withShelf,
} from "./bucket-contents.ts";

interface Stored extends HistoryBackup {
  destination: string;
  engine: string;
  version: string;
  storedBytes: number;
  /** Of the key that it is encrypted with. */
  keyId?: string;
}

const COLUMNS: Record<string, (backup: Stored) => string> = {
  ENGINE: ({ engine, version }) => `${engine} ${version}`,
  SIZE: ({ storedBytes }) => formatBytes(storedBytes),
  KEY: ({ keyId = "" }) => keyId,
};

export function listBucket(url: string, options: BucketOptions & OutputOptions): Promise<ExitCode> {
  return withShelf(url, options, async (shelf) => {
    const items: Listing<Stored>[] = [];
    for (const database of shelf.databases) items.push(await listingOf(shelf, database));
    await show({ items, unreadable: shelf.unreadable, otherFolders: shelf.others }, options, () => {
      if (items.length === 0) return remark(nothingStored(shelf).message);
      print(...describeListings(items, true, COLUMNS));
      remark(...shelf.unreadable.map(({ message }) => message));
      if (shelf.others.length > 0) remark(`Folders without a backup: ${shelf.others.slice(0, 10).join(", ")}.`);
      if (!options.binlogs && items.every(({ timelines }) => timelines.every(({ ranges }) => ranges.length === 0)))
        remark("No binlogs follow these backups here. If they are in another place, give it with --binlogs URL.");
    });
    return EXIT.ok;
  });
}

export async function historyOf(shelf: Shelf, database: StoredDatabase): Promise<Omit<HistoryView, "archiving">> {
  const objects = database.backups.map(({ object }) => object);
  const backups = describeBackups(objects);
  try {
    return { backups, timelines: await describeTimelines(await readStoredHistory(shelf, database), shelf.archives) };
  } catch (error) {
    const history = buildHistory({ database: database.identity, backups: knownBackups(objects) });
    return { backups, archiveProblem: messageOf(error), timelines: await describeTimelines(history) };
  }
}

async function listingOf(shelf: Shelf, database: StoredDatabase): Promise<Listing<Stored>> {
  const history = await historyOf(shelf, database);
  const told = new Map(history.backups.map((backup) => [backup.name, backup]));
  const backups = chosenBackups(shelf, database.backups).map(({ folder, facts, storedBytes, keyId }) => ({
    ...(told.get(folder) as HistoryBackup),
    destination: shelf.store.url(folder),
    engine: facts.engine,
    version: facts.version,
    storedBytes,
    keyId,
  }));
  return { namespace: database.identity.namespace, database: database.identity.name, ...history, backups };
}
