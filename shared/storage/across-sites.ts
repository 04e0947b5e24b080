import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../errors.ts";
import {
  type ObjectCopy,
  ObjectExists,
  ObjectMissing,
  type ObjectStore,
  type PutOptions,
  type StoredObject,
} from "./object-store.ts";
import type { SiteLog } from "./site-log.ts";

/** A storage, or one of its mirrors. */
export interface Site {
  /** Tells it from every other site. */
  place: string;
  /** For messages. */
  title: string;
  isMirror: boolean;
  url(key?: string): string;
  open(): Promise<ObjectStore>;
}

/** In a mirror's folder of a timeline: a task wrote there in place of the first site, which may know nothing of it. */
export const DIVERTED_MARKER = "diverted";

/** The first site went down under a writer of the archive. A store that is opened anew goes on from the mirror's end. */
export class SiteLost extends Error {}

const PAUSE_MS = 1000;
/** A request that fails this late has had one attempt only, and one stalled connection says little of a site. */
const STALLED_MS = 10_000;

/**
 * A storage and its mirrors as one store. Listings are joined, and a read takes the first site that has the object.
 * A write goes to the first site that is up. While none is, all are tried again for `retryForMs`.
 */
export function acrossSites(sites: readonly [Site, ...Site[]], log: SiteLog, retryForMs: number): ObjectStore {
  const [first] = sites;
  const opened = new Map<Site, Promise<ObjectStore>>();
  const answered = new Set<Site>();
  const marked = new Set<string>();

  /** Empty if the site is down, or turns out to be. */
  async function at<T>(site: Site, use: (store: ObjectStore) => Promise<T>, signal?: AbortSignal): Promise<T[]> {
    if (log.down.has(site.place)) return [];
    try {
      if (!opened.has(site)) opened.set(site, site.open());
      const store = await (opened.get(site) as Promise<ObjectStore>);
      const startedAt = performance.now();
      const answer = await use(store).catch((error) => {
        const hasStalled = !isAnswer(error) && !signal?.aborted && performance.now() - startedAt > STALLED_MS;
        return hasStalled ? use(store) : Promise.reject(error);
      });
      answered.add(site);
      return [answer];
    } catch (error) {
      signal?.throwIfAborted();
      if (isAnswer(error)) throw error;
      log.down.set(site.place, { title: site.title, isMirror: site.isMirror, error });
      return [];
    }
  }

  /** Repeats `attempt` until some site answers it. The first site's fault is the one that is thrown. */
  async function patiently<T>(attempt: () => Promise<T[]>, signal?: AbortSignal): Promise<[T, ...T[]]> {
    for (const deadline = performance.now() + retryForMs; ; ) {
      const answers = await attempt();
      if (answers.length > 0) return answers as [T, ...T[]];
      const faults = sites.map(({ place }) => log.down.get(place)?.error);
      for (const { place } of sites) log.down.delete(place);
      // Another request has just given the sites a new chance.
      if (faults[0] === undefined) continue;
      if (faults.every((fault) => fault instanceof Refusal) || performance.now() > deadline) throw faults[0];
      await sleep(PAUSE_MS, undefined, { signal }).catch(() => signal?.throwIfAborted());
    }
  }

  function atEvery<T>(use: (store: ObjectStore, site: Site) => Promise<T>): Promise<T[]> {
    return patiently(async () =>
      (await Promise.all(sites.map((site) => at(site, (store) => use(store, site))))).flat(),
    );
  }

  async function atFirst<T>(use: (store: ObjectStore, site: Site) => Promise<T>, signal?: AbortSignal): Promise<T> {
    const [answer] = await patiently(async () => {
      let missing: ObjectMissing | undefined;
      for (const site of sites) {
        try {
          const answers = await at(site, (store) => use(store, site), signal);
          if (answers.length === 0) continue;
          if (site.isMirror) log.used.add(site.title);
          return answers;
        } catch (error) {
          if (!(error instanceof ObjectMissing)) throw error;
          missing ??= error;
        }
      }
      if (missing) throw missing;
      return [];
    }, signal);
    return answer;
  }

  async function markDiverted(store: ObjectStore, site: Site, key: string): Promise<void> {
    const folder = site.isMirror && /^timelines\/[^/]+\//.exec(key)?.[0];
    if (!folder) return;
    // The writer goes on from the first site's end, which would leave a gap in a mirror that lags.
    if (answered.has(first)) throw new SiteLost(`${first.title} stopped answering while its archive was being written`);
    if (marked.has(site.place + folder)) return;
    await store.put(folder + DIVERTED_MARKER, Buffer.from(`${first.url()}\n`));
    marked.add(site.place + folder);
  }

  function put(key: string, body: Uint8Array, options?: PutOptions): Promise<void> {
    return atFirst(async (store, site) => {
      await markDiverted(store, site, key);
      await store.put(key, body, options);
    }, options?.signal);
  }

  /** A stream can be read only once, so the site is chosen first, and a fault after that is the caller's. */
  async function putStream(key: string, body: AsyncIterable<Uint8Array>, options?: PutOptions): Promise<void> {
    const chosen = await atFirst(async (store, site) => {
      await sizeAt(store, key);
      await markDiverted(store, site, key);
      return store;
    }, options?.signal);
    await chosen.putStream(key, body, options);
  }

  async function* list(prefix: string): AsyncGenerator<StoredObject> {
    const cursors = await atEvery(async (store) => {
      const objects = store.list(prefix)[Symbol.asyncIterator]();
      return { objects, next: await objects.next() };
    });
    for (;;) {
      let least: StoredObject | undefined;
      for (const { next } of cursors) if (!next.done && (!least || next.value.key < least.key)) least = next.value;
      if (!least) return;
      yield least;
      for (const cursor of cursors)
        if (!cursor.next.done && cursor.next.value.key === least.key) cursor.next = await cursor.objects.next();
    }
  }

  async function* copiesOf(key: string): AsyncGenerator<ObjectCopy> {
    for (const site of sites) {
      const [copies = []] = await at(site, (store) => copiesAt(store, key));
      for (const copy of copies) {
        if (site.isMirror) log.used.add(site.title);
        yield copy;
      }
    }
  }

  return {
    url: first.url,
    put,
    putStream,
    get: (key, options) => atFirst((store) => store.get(key, options), options?.signal),
    getStream: (key, options) => atFirst((store) => store.getStream(key, options), options?.signal),
    list,
    folders: async (parent) => [...new Set((await atEvery((store) => store.folders(parent))).flat())],
    copiesOf,
    atEverySite: atEvery,
    delete: () => Promise.reject(new Error(`${first.url()} was opened with its mirrors, so nothing may be deleted.`)),
    abortUploads: async (prefix) => void (await at(first, (store) => store.abortUploads(prefix))),
    close() {
      for (const store of opened.values()) store.then((open) => open.close()).catch(() => {});
    },
  };
}

async function copiesAt(store: ObjectStore, key: string): Promise<ObjectCopy[]> {
  const copies: ObjectCopy[] = [];
  for await (const copy of store.copiesOf?.(key) ?? []) copies.push(copy);
  const size = store.copiesOf ? undefined : await sizeAt(store, key);
  return size === undefined ? copies : [{ store, size }];
}

async function sizeAt(store: ObjectStore, key: string): Promise<number | undefined> {
  for await (const object of store.list(key)) if (object.key === key) return object.size;
  return undefined;
}

function isAnswer(error: unknown): boolean {
  return error instanceof ObjectMissing || error instanceof ObjectExists || error instanceof SiteLost;
}
