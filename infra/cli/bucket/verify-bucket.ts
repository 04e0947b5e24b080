import { searchArchive } from "../../../shared/database/history/search-archive.ts";
import { messageOf, Refusal } from "../../../shared/errors.ts";
import { formatBytes } from "../../../shared/format.ts";
import { openBackup, readThrough } from "../../../shared/repository/open-backup.ts";
import { EXIT, type ExitCode, exitCodeOf } from "../program/exit-codes.ts";
import { type OutputOptions, print, remark, show } from "../terminal/output.ts";
import { type Progress, withProgress } from "../terminal/progress.ts";
import { columns, counted, showTime } from "../terminal/text.ts";
import {
  type BucketContents,
  type BucketOptions,
  chosenBackups,
  nameOf,
  nothingStored,
  readStoredHistory,
  type StoredBackup,
  type StoredDatabase,
  withContents,
} from "./bucket-contents.ts";
import { versionsHint } from "./bucket-versions.ts";
import { historyOf } from "./list-bucket.ts";
import { inBucketTerms } from "./open-bucket.ts";

interface Verdict {
  type: "backup" | "binlogs";
  /** A backup's folder, or the database whose binlogs they are. */
  name: string;
  /** Unread says nothing of the data: a key is missing, say. */
  result: "Intact" | "Damaged" | "Unread" | "Absent";
  message: string;
}

type Finding = Pick<Verdict, "result" | "message">;

/** No table has this name, so a search for it only checks what it reads. */
const NO_TABLE = { database: "\0", table: "\0" };

/** Reads every byte of the backups, and unless one backup is named, of the binlogs that follow them. */
export function verifyBucket(
  url: string,
  options: BucketOptions & OutputOptions & { backup?: string; dryRun?: boolean },
): Promise<ExitCode> {
  return withContents(url, options, async (contents) => {
    const backups = chosenBackups(
      contents,
      contents.databases.flatMap((database) => database.backups),
      options.backup,
    );
    const whole = !options.backup && !contents.named;
    const unreadable = whole && !options.cluster ? contents.unreadable : [];
    if (backups.length + unreadable.length === 0) throw nothingStored(contents);
    if (options.dryRun) {
      remark("A dry run: nothing was read but the manifests. These would be verified.");
      const folders = backups.map(({ folder }) => folder);
      await show({ backups: folders, binlogs: whole }, options, () => print(...folders));
      return EXIT.ok;
    }
    const items = unreadable.map(
      ({ folder, message }): Verdict => ({ type: "backup", name: folder, result: "Damaged", message }),
    );
    await withProgress(async (progress) => {
      for (const backup of backups)
        items.push({
          type: "backup",
          name: backup.folder,
          ...(await verifyBackup(contents, backup, progress).catch(findingOf)),
        });
      for (const database of whole ? contents.databases : []) {
        const finding = await verifyBinlogs(contents, database, progress).catch(findingOf);
        items.push({ type: "binlogs", name: nameOf(database.identity), ...finding });
      }
    });
    const rows = items.map(({ type, name, result, message }) => [type, name, result, message]);
    await show({ items }, options, () => print(...columns([["TYPE", "NAME", "RESULT", "MESSAGE"], ...rows])));
    if (items.some(({ result }) => result === "Damaged")) {
      remark(...(await versionsHint(contents.store)));
      return EXIT.failed;
    }
    return items.some(({ result }) => result === "Unread") ? EXIT.refused : EXIT.ok;
  });
}

async function verifyBackup({ store }: BucketContents, { folder }: StoredBackup, progress: Progress): Promise<Finding> {
  const backup = await openBackup(store, folder);
  const total = backup.rawBytes === undefined ? "so far" : `of ${formatBytes(backup.rawBytes)}`;
  const onProgress = (done: number): void => progress.update(`Reading ${folder}: ${formatBytes(done)} ${total}.`);
  const rawBytes = await readThrough(backup, { onProgress });
  const objects = counted(backup.objects, backup.layout === "percona" ? "chunk" : "part");
  return { result: "Intact", message: `${objects}, ${formatBytes(rawBytes)} unpacked.` };
}

async function verifyBinlogs(contents: BucketContents, database: StoredDatabase, progress: Progress): Promise<Finding> {
  const { store } = contents.binlogs;
  const points = database.backups.map(({ facts }) => facts);
  const stored = await readStoredHistory(contents, database);
  if (!stored.timelines.some(({ copies }) => copies))
    return { result: "Absent", message: `${store.url()} holds none. If they are in another place, add --binlogs URL.` };
  let segments = 0;
  const onProgress = (done: number, total: number): void => {
    segments = done;
    progress.update(`Reading binlogs: ${done} of ${total} segments.`);
  };
  // MariaDB's commit times have whole seconds.
  const since = Math.floor(Date.parse(points.at(-1)?.consistentAt ?? "") / 1000) * 1000;
  const criteria = {
    table: NO_TABLE,
    since,
    until: Date.parse("9999-01-01"),
    minRows: Number.MAX_SAFE_INTEGER,
    limit: 1,
  };
  const { gaps, archivedTo } = await searchArchive(contents.archives, stored, criteria, { onProgress });
  const history = await historyOf(contents, database);
  // The search does not see what is missing between a backup and the first segment.
  const open = history.timelines.flatMap((timeline) => timeline.gaps).filter(({ until }) => !until);
  const problem =
    gaps[0]?.message ?? history.archiveProblem ?? (open[0] && `Transactions ${open[0].missing} are missing.`);
  if (problem)
    return { result: "Damaged", message: gaps.length > 1 ? `${problem} (And ${gaps.length - 1} more.)` : problem };
  return { result: "Intact", message: `${counted(segments, "segment")}, up to ${showTime(archivedTo)}.` };
}

function findingOf(error: unknown): Finding {
  if (!(error instanceof Refusal) || exitCodeOf(error) === EXIT.noAccess) throw error;
  return { result: exitCodeOf(error) === EXIT.failed ? "Damaged" : "Unread", message: messageOf(inBucketTerms(error)) };
}
