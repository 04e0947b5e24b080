import { mkdir, readdir, rename, rm, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { deleteFiles } from "../../../shared/repository/deletion/delete.ts";
import type { DeletionProof } from "../../../shared/repository/deletion/proof.ts";
import type { BackupPoint } from "../../../shared/repository/manifest-schema.ts";
import type { TransferOptions } from "../../../shared/repository/parts.ts";
import type { BackupFacts, StoredBackup } from "../../../shared/repository/stored-backup.ts";
import { readIfPresent, syncPath } from "../../../shared/storage/files.ts";
import { packFolder } from "../files/tar-pack.ts";
import { unpackInto } from "../files/tar-unpack.ts";
import type { AgentContext } from "../protocol/protocol.ts";

/** Where the staged copy stands, and what opens it. */
export interface StagedCopy {
  timeline: string;
  position: string;
  omitted: string;
  skipped: string;
  settings: Record<string, string>;
  /** The UUID of that timeline's server. */
  server: string;
  base: BackupPoint;
  /** More may be archived on that timeline. */
  open?: boolean;
  /** It was left able to take more, and cannot serve yet. */
  unfinished?: boolean;
  /** Bytes of the backup that were taken from the live files, and so were not read from storage. */
  fromLive?: number;
  /** Sentences for the user, such as on the events that were held back. */
  remarks?: string[];
}

/** A restore's own record on the volume. A task that is run again reads its place from it. */
export interface Journal {
  /**
   * Where the data is: still in place, on its way out, on its way in, swapped, on one of the two ways back,
   * or `kept` for its safety backup, once the restore has no more use for it.
   */
  phase: "staged" | "removing" | "installing" | "swapped" | "withdrawing" | "returning" | "kept";
  /** Missing while a restore in place has not built it yet. */
  copy?: StagedCopy;
  /** A server is writing to the staged copy. If this is found set, it was killed and the copy is unfit. */
  replaying?: boolean;
  /** The backup's settings, which the old data shares if the restored data is to start at all. */
  settings?: Record<string, string>;
  /** What a restore to the end of history must hold. */
  end?: LiveEnd;
  /** What of `end` the copy lacks, where the user has accepted the loss. */
  shortfall?: string;
  /** What the staging had to say of mirrors that stood in. */
  sites?: { remarks: string[]; early?: string };
  stoppedAt?: number;
  /** The UUID of the server that is replaced. */
  oldServer?: string;
  /** What the old data is, if it needs a safety backup. */
  replaced?: BackupFacts;
  /** Why the old data's last transactions could not be archived. */
  unarchived?: string;
  /** The old data was deleted to make room. */
  erased?: boolean;
}

/** One restore's folders on a member's volume. */
export abstract class Workspace {
  readonly dataDir: string;
  readonly workDir: string;
  readonly root: string;
  readonly staged: string;
  readonly previous: string;
  readonly relay: string;

  constructor(owner: string, context: AgentContext) {
    this.dataDir = resolve(context.setting("dataDir"));
    this.workDir = resolve(context.setting("workDir"));
    this.root = join(this.workDir, `restore-${owner}`);
    this.staged = join(this.root, "staged");
    this.previous = join(this.root, "previous");
    this.relay = join(this.root, "relay");
  }

  async readJournal(): Promise<Journal | undefined> {
    const text = await readIfPresent(join(this.root, "journal.json"));
    return text === undefined ? undefined : (JSON.parse(text) as Journal);
  }

  async writeJournal(journal: Journal): Promise<Journal> {
    const path = join(this.root, "journal.json");
    await mkdir(this.root, { recursive: true });
    await writeFile(`${path}.new`, JSON.stringify(journal), { flush: true });
    await rename(`${path}.new`, path);
    await syncPath(this.root);
    return journal;
  }

  /** The database's own entries in a folder. */
  abstract entriesOf(folder: string): Promise<string[]>;

  /** Moves a database's files between the data folder and one of the restore's. Running it again finishes the job. */
  abstract moveEntries(from: string, to: string): Promise<void>;

  /** Keeps a server from starting on the data folder. */
  abstract placeGuard(): Promise<void>;

  abstract liftGuard(): Promise<void>;

  abstract isGuarded(): Promise<boolean>;

  /** Notes what belongs to the server and not to its data, since a restore in place deletes that first. */
  abstract keepServerFiles(): Promise<void>;

  /** The last touches before the staged copy moves into the vacated data folder. */
  abstract readyToInstall(): Promise<void>;

  /** The old data as a tar stream. */
  packPrevious(): AsyncIterable<Buffer> {
    return packFolder(this.previous);
  }

  unpackPrevious(backup: StoredBackup, options: TransferOptions): Promise<void> {
    return unpackInto(this.previous, backup.read(options));
  }

  deletePrevious(proof: DeletionProof): Promise<void> {
    return deleteFiles(this.previous, proof);
  }

  /** For scratch files. The old data goes only with a proof. */
  async remove(folder: string = this.root): Promise<void> {
    if (folder === this.root && (await readdir(this.previous).catch(() => [])).length > 0)
      throw new Error(`${this.previous} still holds a database's files`);
    await rm(folder, { recursive: true, force: true });
  }
}

/** Flushes a folder and all below it to the disk. */

/** A server whose whole history a restore to the end promises, and how far it is known to have come. */
export interface LiveEnd {
  server: string;
  position: string;
}
