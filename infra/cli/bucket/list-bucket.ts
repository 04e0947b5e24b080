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
  type BucketContents,
  type BucketOptions,
  chosenBackups,
  nothingStored,
  readStoredHistory,
  type StoredDatabase,
  withContents,
} from "./bucket-contents.ts";

interface Stored extends HistoryBackup {
  destination: string;
  engine: string;
  version: string;
  storedBytes: number;
  /** The id of the key that the backup is encrypted with. */
  keyId?: string;
}

const COLUMNS: Record<string, (backup: Stored) => string> = {
  ENGINE: ({ engine, version }) => `${engine} ${version}`,
  SIZE: ({ storedBytes, incremental }) => formatBytes(storedBytes) + (incremental ? " (incremental)" : ""),
  KEY: ({ keyId = "" }) => keyId,
};

export function listBucket(url: string, options: BucketOptions & OutputOptions): Promise<ExitCode> {
  return withContents(url, options, async (contents) => {
    const items: Listing<Stored>[] = [];
    for (const database of contents.databases) items.push(await listingOf(contents, database));
    const { unreadable, others, shared } = contents;
    await show({ items, unreadable, otherFolders: others, sharedFolders: shared }, options, () => {
      if (items.length === 0) return remark(nothingStored(contents).message);
      print(...describeListings(items, true, COLUMNS));
      remark(...unreadable.map(({ message }) => message));
      if (shared.length > 0) remark(`Keep these folders, since later backups need their parts: ${shared.join(", ")}.`);
      if (others.length > 0) remark(`Folders without a backup: ${others.slice(0, 10).join(", ")}.`);
      if (!options.binlogs && items.every(({ timelines }) => timelines.every(({ ranges }) => ranges.length === 0)))
        remark("No archive follows these backups here. If it is in another place, give it with --binlogs URL.");
    });
    return EXIT.ok;
  });
}

export async function historyOf(
  contents: BucketContents,
  database: StoredDatabase,
): Promise<Omit<HistoryView, "archiving">> {
  const objects = database.backups.map(({ object }) => object);
  const backups = describeBackups(objects);
  try {
    return {
      backups,
      timelines: await describeTimelines(await readStoredHistory(contents, database), contents.archives),
    };
  } catch (error) {
    const history = buildHistory({ database: database.identity, backups: knownBackups(objects) });
    return { backups, archiveProblem: messageOf(error), timelines: await describeTimelines(history) };
  }
}

async function listingOf(contents: BucketContents, database: StoredDatabase): Promise<Listing<Stored>> {
  const history = await historyOf(contents, database);
  const told = new Map(history.backups.map((backup) => [backup.name, backup]));
  const backups = chosenBackups(contents, database.backups).map(({ folder, facts, storedBytes, keyId }) => ({
    ...(told.get(folder) as HistoryBackup),
    destination: contents.store.url(folder),
    engine: facts.engine,
    version: facts.version,
    storedBytes,
    keyId,
  }));
  return { namespace: database.identity.namespace, database: database.identity.name, ...history, backups };
}
