import { truncate } from "node:fs/promises";
import { join } from "node:path";
import { PageFetcher, WantedPages } from "../../../shared/repository/pages/page-fetcher.ts";
import { MOST_PAGES_IN_SPAN, Span } from "../../../shared/repository/pages/page-index.ts";
import { type PagedBackup, readIndex } from "../../../shared/repository/pages/read-index.ts";
import { LARGEST_PIECE } from "../../../shared/repository/pages/split-stream.ts";
import type { TransferOptions } from "../../../shared/repository/parts.ts";
import { Arena } from "../../../shared/storage/arena.ts";
import { mapAll } from "../../../shared/storage/map-in-order.ts";

import { FileTree, type Redirect } from "./file-tree.ts";
import { type OpenFile, StagedFile } from "./staged-file.ts";

/** The pages of a batch are fetched together, so a larger one takes fewer requests. It costs open files, and no buffers. */
const BATCH = { bytes: 256 * 1024 ** 2, files: 256 };
/** One is read, one downloaded and one flushed. */
const PARALLEL_BATCHES = 3;
const PARALLEL_READS = 3;

export interface StageOptions extends TransferOptions {
  /** The serving database's data folder, whose files are only read. */
  liveDir?: string;
  redirect?: Redirect;
}

type Batch = Map<StagedFile, Span[]>;

/**
 * Makes a backup's files in `dir`. A page is downloaded only if neither the live file nor what an earlier attempt
 * left in `dir` has it. All is on disk when this returns. It gives the bytes that came from the live files.
 */
export async function stagePages(dir: string, backup: PagedBackup, options: StageOptions): Promise<number> {
  const { signal, onProgress } = options;
  const tree = await FileTree.in(dir, options.redirect);
  const files = new Map<string, StagedFile>();
  const fetcher = new PageFetcher(backup);
  const reading = new Arena(MOST_PAGES_IN_SPAN * LARGEST_PIECE);
  let [done, fromLive] = [0, 0];

  async function* batches(): AsyncGenerator<Batch> {
    let [batch, bytes]: [Batch, number] = [new Map(), 0];
    for await (const records of readIndex(backup, signal)) {
      for (const record of records) {
        if (!(record instanceof Span)) {
          const { name, mtime } = record;
          const path = await tree.place({ ...record, mtime: mtime === undefined ? undefined : new Date(mtime * 1000) });
          if (path) files.set(name, await StagedFile.create(path, options.liveDir && join(options.liveDir, name)));
          continue;
        }
        const file = files.get(record.file ?? "");
        if (!file) continue;
        file.size = record.offset + record.length;
        if (!batch.get(file)?.push(record)) batch.set(file, [record]);
        bytes += record.length;
        if (bytes < BATCH.bytes && batch.size < BATCH.files) continue;
        yield batch;
        [batch, bytes] = [new Map(), 0];
      }
    }
    yield batch;
  }

  async function fill(batch: Batch, stop: AbortSignal): Promise<void> {
    const opened: OpenFile[] = [];
    try {
      const work: { file: OpenFile; span: Span }[] = [];
      for (const [staged, spans] of batch) {
        const file = await staged.open();
        opened.push(file);
        for (const span of spans) work.push({ file, span });
      }
      const wanted = new WantedPages();
      await mapAll(work, { limit: PARALLEL_READS, signal: stop }, async ({ file, span }) => {
        const room = file.hasSources ? await reading.lease(span.length, stop) : undefined;
        const found = room && (await file.takeLocal(span, room.bytes).finally(room.release));
        wanted.add(span, file.write, (page) => found?.[page] === 1);
      });
      await fetcher.fetch(wanted, stop);
      done += work.reduce((sum, { span }) => sum + span.length, 0);
      fromLive += opened.reduce((sum, file) => sum + file.fromLive, 0);
      onProgress?.(done);
      // One at a time, since each holds a thread that zstd would use.
      for (const file of opened) await file.flush();
    } finally {
      await Promise.all(opened.map((file) => file.close()));
    }
  }

  // The batches are made as they are asked for, and that must not go on once this has failed.
  const source = batches();
  try {
    await mapAll(source, { limit: PARALLEL_BATCHES, signal }, fill);
  } finally {
    fetcher.close();
    await source.return(undefined);
  }
  for (const { seed, path, size } of files.values()) if (seed) await truncate(path, size);
  await tree.settle();
  return fromLive;
}
