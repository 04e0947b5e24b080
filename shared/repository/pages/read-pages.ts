import { mapInOrder } from "../../storage/map-in-order.ts";
import { writtenWrongly } from "../packs/part-faults.ts";
import type { TransferOptions } from "../parts.ts";
import { PageFetcher, WantedPages } from "./page-fetcher.ts";
import { Span } from "./page-index.ts";
import { type PagedBackup, readIndex } from "./read-index.ts";

/** Of the stream, as it is put together in memory. The longest span fits. Two are held. */
const WINDOW_BYTES = 24 * 1024 ** 2;
/** Where the bytes are thrown away. The larger, the fewer requests. */
const CHECK_BYTES = 256 * 1024 ** 2;
const MOST_SPANS = 20_000;

/** The engine's stream, as it was. Each chunk is overwritten when the next is asked for. */
export function readPages(backup: PagedBackup, rawBytes: number, options: TransferOptions): AsyncGenerator<Buffer> {
  const windows = [0, 1].map(() => Buffer.allocUnsafeSlow(WINDOW_BYTES));
  return inWindows(backup, { ...options, rawBytes, size: WINDOW_BYTES }, (spans, wanted) => {
    const window = windows.reverse()[0] as Buffer;
    let filled = 0;
    for (const span of spans) {
      const shift = filled - span.offset;
      wanted.add(span, (bytes, offset) => window.set(bytes, shift + offset));
      filled += span.length;
    }
    return window.subarray(0, filled);
  });
}

/** Fetches every page and checks its hash. */
export async function checkPages(backup: PagedBackup, rawBytes: number, options: TransferOptions): Promise<void> {
  for await (const _ of inWindows(backup, { ...options, rawBytes, size: CHECK_BYTES }, (spans, wanted) => {
    for (const span of spans) wanted.add(span, () => {});
  }));
}

async function* inWindows<T>(
  backup: PagedBackup,
  { signal, onProgress, rawBytes, size }: TransferOptions & { rawBytes: number; size: number },
  want: (spans: Span[], wanted: WantedPages) => T,
): AsyncGenerator<T> {
  const fetcher = new PageFetcher(backup);
  const fetched = mapInOrder(windowsOf(backup, size, signal), { limit: 2, signal }, async ({ spans, length }, stop) => {
    const wanted = new WantedPages();
    const result = want(spans, wanted);
    await fetcher.fetch(wanted, stop);
    return { result, length };
  });
  let done = 0;
  try {
    for await (const { result, length } of fetched) {
      yield result;
      done += length;
      onProgress?.(done);
    }
  } finally {
    fetcher.close();
  }
  const { store, folder } = backup.reader;
  if (done !== rawBytes) throw writtenWrongly(store.url(folder), `They unpack to ${done} bytes, not ${rawBytes}.`);
}

async function* windowsOf(
  backup: PagedBackup,
  size: number,
  signal?: AbortSignal,
): AsyncGenerator<{ spans: Span[]; length: number }> {
  let window = { spans: [] as Span[], length: 0 };
  for await (const records of readIndex(backup, signal)) {
    for (const span of records) {
      if (!(span instanceof Span)) continue;
      if (window.length + span.length > size || window.spans.length === MOST_SPANS) {
        yield window;
        window = { spans: [], length: 0 };
      }
      window.spans.push(span);
      window.length += span.length;
    }
  }
  yield window;
}
