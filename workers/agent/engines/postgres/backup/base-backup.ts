import { randomBytes } from "node:crypto";
import { historyFileName, parseLsn, walFileName } from "../../../../../shared/engines/postgres/lsn.ts";
import { codeOf, Refusal } from "../../../../../shared/errors.ts";
import { abridged } from "../../../../../shared/format.ts";
import { inFolder, TAR_BLOCK, TarCutter, tarHeader, tarPadding } from "../../../../../shared/repository/tar-entries.ts";
import { advanceSlot, createSlot } from "../archive/slot.ts";
import { KEPT_VERSION } from "../restore/guard.ts";
import { flushCommits, type Primary } from "../server/primary.ts";
import { columnsIn } from "../server/replication.ts";
import type { Session } from "../server/session.ts";

/** What a copy turned out to be. It is filled in while the copy is read. */
export interface BaseBackup {
  /** Each tablespace's location, by its OID. Known before the first byte. */
  tablespaces: Record<string, string>;
  /** The bytes that lie in those. */
  tablespaceBytes: number;
  /** The LSN that it holds the WAL up to. */
  position: number;
}

const WAL_EVERY_MS = 2000;
const CHECKSUM_FAILED = "XX001";
/** They would make the copy a replica, or have it write into the tablespaces' real folders. */
const LEFT_OUT = /^(standby\.signal|recovery\.signal|tablespace_map|pg_tblspc\/\d+\/?|backup_label\.old)$/;

/**
 * One tar stream of a running server: its data folder, each tablespace as a folder of `pg_tblspc`, and the WAL that makes
 * them consistent. The server checks each page's checksum as it reads. `source` is the primary's session, or a replica's.
 */
export async function* streamBaseBackup(
  source: Session,
  primary: Primary,
  found: BaseBackup,
  signal: AbortSignal,
): AsyncGenerator<Buffer> {
  const slot = `refloat_backup_${randomBytes(8).toString("hex")}`;
  await createSlot(source, slot, true);
  const replication = await source.replication();
  const stop = (): void => replication.close();
  signal.addEventListener("abort", stop);
  const isNew = primary.major >= 15;
  const command = isNew
    ? "BASE_BACKUP (LABEL 'refloat', CHECKPOINT 'fast', WAIT false)"
    : "BASE_BACKUP LABEL 'refloat' FAST NOWAIT";
  const rows: (string | undefined)[][] = [];
  let wal: WalFiles | undefined;
  let [cutter, archives, folder, isLeftOut] = [new TarCutter(), 0, "", false];
  try {
    for await (const messages of replication.run(command)) {
      for (const { type, body } of messages) {
        if (type === "D") rows.push(columnsIn(body));
        if (isNew ? type === "d" && body[0] === 0x6e : type === "H") {
          // The first row is the start, and one follows for each archive.
          wal ??= new WalFiles(source, primary, slot, onTimeline(rows[0], primary));
          for (const [oid, location] of rows.slice(1))
            if (oid && location?.startsWith("/")) found.tablespaces[oid] = location;
          const oid = rows[++archives]?.[0];
          [cutter, folder] = [new TarCutter(), oid ? `pg_tblspc/${oid}` : ""];
          if (folder) yield tarHeader(`${folder}/`);
        }
        if (type !== "d" || (isNew && body[0] !== 0x64)) continue;
        for (const piece of cutter.push(isNew ? body.subarray(1) : body)) {
          if ("content" in piece) {
            if (!isLeftOut) yield piece.content;
            continue;
          }
          if (wal?.isDue) yield* wal.finished();
          if (piece.name === KEPT_VERSION) throw new Error("A restore has begun to replace the database's files");
          isLeftOut = !folder && LEFT_OUT.test(piece.name);
          if (folder) found.tablespaceBytes += piece.size;
          if (!isLeftOut) yield folder ? inFolder(piece.header, folder) : piece.header;
        }
      }
    }
  } catch (error) {
    if (codeOf(error) !== CHECKSUM_FAILED) throw error;
    const pages = abridged(replication.warnings.filter((warning) => /checksum/.test(warning)).join("; "), 1000);
    const mend = "Earlier backups are kept. Restore to latest from one, which rebuilds those pages.";
    throw new Refusal("PageChecksumFailed", `${source.address.name} has damaged pages: ${pages}. ${mend}`);
  } finally {
    signal.removeEventListener("abort", stop);
    stop();
  }
  if (!wal || !cutter.isBetweenEntries) throw new Error("The server's copy ended early");
  // A replica's copy is consistent early, and would leave out commits that it had replayed.
  const { lsn } = await source.row<{ lsn: string | null }>(
    "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() END::text AS lsn",
  );
  found.position = Math.max(onTimeline(rows.at(-1), primary), parseLsn(lsn ?? "0/0"));
  // Behind slow storage, WAL from after the server's end may have been taken along. The position must cover that.
  if (wal.at > found.position) found.position = (await flushCommits(source)).lsn;
  yield* wal.upTo(found.position);
  const { history, number } = primary;
  if (history.length > 0)
    yield* [tarHeader(`pg_wal/${historyFileName(number)}`, history.length), history, tarPadding(history.length)];
  yield Buffer.alloc(2 * TAR_BLOCK);
}

function onTimeline([lsn = "", number]: (string | undefined)[] = [], primary: Primary): number {
  if (Number(number) !== primary.number)
    throw new Error("The server was not on the primary's timeline while it was being copied");
  return parseLsn(lsn);
}

/** The copy's WAL, as tar entries. It is taken along between files, so that a long copy does not make the server keep it all. */
class WalFiles {
  readonly #source: Session;
  readonly #primary: Primary;
  readonly #slot: string;
  #at: number;
  #takenAt = performance.now();

  constructor(source: Session, primary: Primary, slot: string, start: number) {
    this.#source = source;
    this.#primary = primary;
    this.#slot = slot;
    this.#at = start - (start % primary.segmentBytes);
  }

  /** How far WAL has been taken. */
  get at(): number {
    return this.#at;
  }

  get isDue(): boolean {
    return performance.now() - this.#takenAt > WAL_EVERY_MS;
  }

  /** The files that the server has finished. */
  async *finished(): AsyncGenerator<Buffer> {
    const sql =
      "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END::text AS lsn";
    const lsn = parseLsn((await this.#source.row<{ lsn: string }>(sql)).lsn);
    yield* this.upTo(lsn - (lsn % this.#primary.segmentBytes));
    await advanceSlot(this.#source, this.#slot, this.#at);
    this.#takenAt = performance.now();
  }

  /** The last file is filled up with zeros. */
  async *upTo(end: number): AsyncGenerator<Buffer> {
    const { number, segmentBytes } = this.#primary;
    if (this.#at >= end) return;
    for await (let { bytes } of (await this.#source.replication()).stream(this.#at, number)) {
      while (bytes.length > 0 && this.#at < end) {
        const inFile = this.#at % segmentBytes;
        if (inFile === 0) yield tarHeader(`pg_wal/${walFileName(number, this.#at, segmentBytes)}`, segmentBytes);
        const piece = bytes.subarray(0, Math.min(segmentBytes - inFile, end - this.#at));
        yield piece;
        bytes = bytes.subarray(piece.length);
        this.#at += piece.length;
      }
      if (this.#at === end) break;
    }
    if (this.#at < end) throw new Error("The server left its timeline while it was being copied");
    const zeros = Buffer.alloc(1024 * 1024);
    for (let left = (segmentBytes - (end % segmentBytes)) % segmentBytes; left > 0; left -= zeros.length)
      yield zeros.subarray(0, left);
  }
}
