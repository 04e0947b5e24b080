import { setMaxListeners } from "node:events";

/**
 * Works on up to `limit` items at once and yields the results in the items' order. An item is taken
 * only when there is room, which bounds memory. The first failure aborts the rest of the work, and
 * however the iteration ends, no work is still running by then.
 */
export async function* mapInOrder<Item, Result>(
  items: Iterable<Item> | AsyncIterable<Item>,
  { limit, signal }: { limit: number; signal?: AbortSignal },
  work: (item: Item, signal: AbortSignal) => Promise<Result>,
): AsyncGenerator<Result> {
  signal?.throwIfAborted();
  const stop = new AbortController();
  // Each piece of work listens to this signal, and Node warns of a leak at eleven.
  setMaxListeners(0, stop.signal);
  const forwardAbort = (): void => stop.abort(signal?.reason);
  signal?.addEventListener("abort", forwardAbort);
  const source = (async function* (): AsyncGenerator<Item> {
    yield* items;
  })();
  const running: Promise<Result>[] = [];
  try {
    for (let exhausted = false; ; ) {
      while (!exhausted && running.length < limit) {
        const next = await nextUnlessAborted(source, stop.signal);
        if (next.done) {
          exhausted = true;
          break;
        }
        const result = work(next.value, stop.signal);
        result.catch((error) => stop.abort(error));
        running.push(result);
      }
      if (running.length === 0) return;
      yield await (running.shift() as Promise<Result>);
      stop.signal.throwIfAborted();
    }
  } catch (error) {
    throw stop.signal.aborted ? stop.signal.reason : error;
  } finally {
    signal?.removeEventListener("abort", forwardAbort);
    stop.abort();
    // Not awaited: the source may be blocked on a program that only our caller can end.
    source.return(undefined).catch(() => {});
    await Promise.allSettled(running);
  }
}

/** As mapInOrder, for work whose results are small enough to keep. */
export async function mapAll<Item, Result>(...args: Parameters<typeof mapInOrder<Item, Result>>): Promise<Result[]> {
  const results: Result[] = [];
  for await (const result of mapInOrder(...args)) results.push(result);
  return results;
}

function nextUnlessAborted<Item>(source: AsyncIterator<Item>, signal: AbortSignal): Promise<IteratorResult<Item>> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const onAbort = (): void => reject(signal.reason);
    signal.addEventListener("abort", onAbort);
    source
      .next()
      .then(resolve, reject)
      .finally(() => signal.removeEventListener("abort", onAbort));
  });
}
