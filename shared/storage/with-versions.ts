import { Refusal } from "../errors.ts";
import { type GetOptions, ObjectMissing, type ObjectStore } from "./object-store.ts";
import { VERSIONS_REFUSED, type Version } from "./versions.ts";

/** The records that Refloat rewrites. It writes every other object once, so the oldest version is its own. */
const REWRITTEN = /(^|\/)(head|names)\.json$/;

/**
 * A store that also lists and reads what has been deleted, and offers each version of an object as a copy.
 * With `before`, it shows nothing that was written from that time on.
 */
export function withVersions(store: ObjectStore, before?: number): ObjectStore {
  const { versions } = store;
  if (!versions || store.current) return store;
  // Locking reports a missing right. Until that is mended, backups and restores go on without versions.
  const isRefused = (error: unknown): boolean =>
    before === undefined && error instanceof Refusal && error.reason === VERSIONS_REFUSED;

  const inOrder = (key: string, all: Version[]): Version[] => {
    const early = all.filter(({ modifiedAt }) => before === undefined || modifiedAt < before);
    return REWRITTEN.test(key) ? early.reverse() : early;
  };
  const shown = (ordered: Version[]): Version | undefined => ordered.find(({ isCurrent }) => isCurrent) ?? ordered[0];
  const versionsOf = (key: string): Promise<Version[]> =>
    versions.of(key).then(
      (all) => inOrder(key, all),
      (error) => (isRefused(error) ? [] : Promise.reject(error)),
    );

  async function read<T>(key: string, options: GetOptions = {}, get: (options: GetOptions) => Promise<T>): Promise<T> {
    try {
      if (before === undefined || options.version) return await get(options);
    } catch (error) {
      if (!(error instanceof ObjectMissing) || options.version) throw error;
    }
    const version = shown(await versionsOf(key));
    if (!version) throw new ObjectMissing(store.url(key));
    return get({ ...options, version: version.id });
  }

  return {
    ...store,
    hasVersions: true,
    current: store,
    get: (key, options) => read(key, options, (chosen) => store.get(key, chosen)),
    getStream: (key, options) => read(key, options, (chosen) => store.getStream(key, chosen)),
    async *list(prefix) {
      try {
        for await (const { key, versions: all } of versions.list(prefix)) {
          const version = shown(inOrder(key, all));
          if (version) yield { key, size: version.size, modifiedAt: version.modifiedAt };
        }
      } catch (error) {
        if (!isRefused(error)) throw error;
        yield* store.list(prefix);
      }
    },
    folders: (parent) =>
      versions.folders(parent).catch((error) => (isRefused(error) ? store.folders(parent) : Promise.reject(error))),
    async *copiesOf(key) {
      for (const { id, size } of await versionsOf(key)) yield { store: atVersion(store, key, id), size };
    },
  };
}

/** A store in which reads of one key give that version and no other copy. */
export function atVersion(store: ObjectStore, key: string, version: string): ObjectStore {
  const choose = (asked: string, options?: GetOptions): GetOptions | undefined =>
    asked === key ? { ...options, version } : options;
  return {
    ...store,
    hasVersions: false,
    copiesOf: undefined,
    get: (asked, options) => store.get(asked, choose(asked, options)),
    getStream: (asked, options) => store.getStream(asked, choose(asked, options)),
  };
}
