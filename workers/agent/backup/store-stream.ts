import { Refusal } from "../../../shared/errors.ts";
import { neededIn } from "../../../shared/repository/backup-objects.ts";
import { discardUnfinished } from "../../../shared/repository/deletion/delete.ts";

import { findManifest, openPacks, readManifest } from "../../../shared/repository/manifest.ts";
import { checkPacksPresent, confirmPacks, wasRewritten } from "../../../shared/repository/packs/check-packs.ts";
import { WHOLE_STREAM } from "../../../shared/repository/packs/pack.ts";
import { PackReader } from "../../../shared/repository/packs/pack-reader.ts";
import { readCheckpoints, writeCheckpoint } from "../../../shared/repository/pages/checkpoint.ts";
import { KnownPages } from "../../../shared/repository/pages/known-pages.ts";
import { type StoredPages, type StreamShape, writePages } from "../../../shared/repository/pages/page-writer.ts";
import type { PagedBackup } from "../../../shared/repository/pages/read-index.ts";
import type { TransferOptions } from "../../../shared/repository/parts.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";

/** Where a backup goes, and what it may build on. */
export interface Destination {
  folder: string;
  /** The folder, beside that one, of the backup whose pages it may share. */
  base?: string;
  /** It need not be one stream for stock tools, so it may go on from what an earlier attempt stored. */
  resumable?: boolean;
}

export interface StoredStream extends StoredPages {
  /** Why it shares nothing with the base that it was given. */
  baseUnfit?: string;
}

const PAGE_SIZES = { postgres: 8192, innodb: 16_384 };

export function shapeOf(
  { engine, container }: Pick<StreamShape, "engine" | "container">,
  settings: Record<string, string> = {},
): StreamShape {
  const pageSize = engine === "postgres" ? PAGE_SIZES.postgres : Number(settings.innodb_page_size) || PAGE_SIZES.innodb;
  return { engine, container, pageSize };
}

/** One attempt at storing an engine's stream. It is opened before the copy begins, so that the server does not wait for it. */
export class StreamUpload {
  readonly #store: ObjectStore;
  readonly #destination: Destination;
  readonly #known: KnownPages[] = [];
  #attempt = 1;
  #baseUnfit?: string;

  private constructor(store: ObjectStore, destination: Destination) {
    this.#store = store;
    this.#destination = destination;
  }

  static async open(store: ObjectStore, destination: Destination, signal: AbortSignal): Promise<StreamUpload> {
    const upload = new StreamUpload(store, destination);
    await upload.#findPages(signal);
    if (upload.#attempt === 1) await discardUnfinished(store, destination.folder);
    return upload;
  }

  async store(bytes: AsyncIterable<Uint8Array>, options: StreamShape & TransferOptions): Promise<StoredStream> {
    const [store, known, attempt, { folder, resumable }] = [this.#store, this.#known, this.#attempt, this.#destination];
    const number = attempt > 1 ? attempt : "";
    const stored = await writePages(store, folder, bytes, {
      ...options,
      known,
      names: { data: known.length > 0 ? `pages${number}` : WHOLE_STREAM, index: `index${number}` },
      checkpoint: resumable ? (packs) => writeCheckpoint(store, folder, attempt, packs) : undefined,
    });
    return { ...stored, baseUnfit: this.#baseUnfit };
  }

  async #findPages(signal: AbortSignal): Promise<void> {
    const [store, { folder, base, resumable }] = [this.#store, this.#destination];
    const lasting = (error: unknown): string => {
      if (!(error instanceof Refusal) || error.reason === "CredentialsRefused") throw error;
      return error.message;
    };
    try {
      if (base) this.#known.push(await knownIn(await openBase(store, base), signal));
    } catch (error) {
      this.#baseUnfit = lasting(error);
    }
    // What earlier attempts stored may rest on that base.
    if (!resumable || this.#baseUnfit) return;
    try {
      const attempts = await readCheckpoints(store, folder);
      const earlier: KnownPages[] = [];
      for (const attempt of attempts) earlier.push(await knownIn(attempt, signal));
      this.#known.push(...earlier);
      this.#attempt = (attempts[0]?.attempt ?? 0) + 1;
    } catch (error) {
      // It then begins again.
      lasting(error);
    }
  }
}

/** Call just before the manifest is written. It checks all that the backup needs, and deletes the rest of its folder. */
export async function confirmStream(
  store: ObjectStore,
  { folder, base, resumable }: Destination,
  stored: StoredStream,
): Promise<void> {
  if (!stored.isWhole) throw new Error("The copy's stream ended early");
  const { packs, index } = stored;
  await confirmPacks(store, folder, index ? [...packs, index] : packs);
  // The base's manifest is what keeps the shared parts from being deleted, until this backup has its own.
  if (base && packs.some((pack) => pack.folder) && !(await findManifest(store, base)))
    throw new Error(`${store.url(base)}, which this backup builds on, was deleted meanwhile`);
  if (resumable) await discardUnfinished(store, folder, neededIn(stored));
}

async function openBase(store: ObjectStore, base: string): Promise<PagedBackup> {
  const manifest = await readManifest(store, base);
  const unfit = (why: string): Refusal => new Refusal("BaseUnfit", `${store.url(base)} ${why}.`);
  if (!manifest.encryption !== !store.keys?.encrypts) throw unfit(`is ${manifest.encryption ? "" : "not "}encrypted`);
  const { packs, index } = await openPacks(store, base, manifest);
  if (!index) throw unfit("has no page index");
  return {
    reader: new PackReader(store, base),
    packs: packs.map((pack) => ({ ...pack, folder: pack.folder ?? base })),
    index,
  };
}

async function knownIn(backup: PagedBackup, signal: AbortSignal): Promise<KnownPages> {
  const { store, folder } = backup.reader;
  const [times, known] = await Promise.all([
    checkPacksPresent(store, folder, backup.packs),
    KnownPages.open(backup, signal),
  ]);
  if (backup.packs.some((pack, at) => wasRewritten(pack, times[at])))
    throw new Refusal("BaseUnfit", `A part of ${store.url(folder)} has been written again since it was stored.`);
  return known;
}
