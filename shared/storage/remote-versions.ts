import { Refusal } from "../errors.ts";
import type { Fault, ListedVersion, Request, VersionBackend, VersionQuery } from "./backend.ts";
import { isMissingBucket, isMissingObject, isPassing, isUnsupported } from "./faults.ts";
import { fullKey, fullKeyStart, isPlainPath } from "./keys.ts";
import { type AzureStorage, ObjectMissing, type S3Storage } from "./object-store.ts";
import { storageUrl } from "./storage-from-spec.ts";
import { VERSIONS_REFUSED, type VersionLock, type Versions } from "./versions.ts";

/** Bounds the requests for one object. Only a head under default retention has more, and a lifecycle rule takes those. */
const MOST_VERSIONS = 20;
/** One refusal may be for a version that was locked on purpose. */
const REFUSALS_OF_A_PILE = 3;

const RIGHTS = {
  s3: "Allow the storage's credentials s3:GetBucketObjectLockConfiguration and s3:ListBucketVersions on the bucket, and s3:GetObjectVersion, s3:GetObjectRetention, s3:PutObjectRetention and s3:DeleteObjectVersion on its objects.",
  azure: "Use the account's key, or an account SAS for containers and objects with the permissions rwdxli.",
};
const ENABLE = {
  s3: "has no Object Lock. Enable that on it, or use a bucket that was made with it",
  azure: "has no version-level immutability. Turn on the account's blob versioning, and enable that on the container",
};

export interface RemoteVersions {
  versions: Versions;
  lockedUntil(key: string, after?: number): Promise<number | undefined>;
  /** Notes a record's new version, and deletes the one that was noted before. */
  supersede(key: string, version: string): Promise<void>;
  /** In a bucket that can lock, frees what a deleted object has left and no lock keeps. */
  purge(key: string): Promise<void>;
}

/** What S3 and Azure share of versions and locks. */
export function remoteVersions(
  storage: S3Storage | AzureStorage,
  backend: VersionBackend,
  request: <T>(request: Request<T>) => Promise<T>,
): RemoteVersions {
  const url = (key?: string): string => storageUrl(storage, key);
  const full = (key: string): string => fullKey(storage.prefix, key);
  const written = new Map<string, { version: string; refusals: number }>();
  let locking: Promise<boolean> | undefined;

  const refuse =
    (action: string, key?: string) =>
    (fault: Fault, fail: () => never): never => {
      if (key && isMissingObject(fault)) throw new ObjectMissing(url(key));
      const isForbidden = fault.status === 403 && !/Signature|AccessKey|Token|Authenticat/.test(fault.code ?? "");
      if (!isForbidden && !isUnsupported(fault)) fail();
      const mend = isForbidden ? RIGHTS[storage.type] : "The server lacks that request. Use one with object lock.";
      throw new Refusal(VERSIONS_REFUSED, `Refloat may not ${action} (HTTP ${fault.status}). ${mend}`);
    };

  function ask<T>(action: string, attempt: Request<T>["attempt"], key?: string, signal?: AbortSignal): Promise<T> {
    return request({ action, attempt, signal, recover: refuse(action, key) });
  }

  const askCanLock = (): Promise<boolean> => ask(`read the lock settings of ${url()}`, backend.canLock);

  /** A bucket whose settings may not be read counts as one that cannot lock. */
  function canLock(): Promise<boolean> {
    locking ??= askCanLock().catch((error) => {
      if (error instanceof Refusal) return false;
      locking = undefined;
      throw error;
    });
    return locking;
  }

  async function requireLocking(): Promise<void> {
    if (await askCanLock()) return;
    const place = `${storage.type === "s3" ? "bucket" : "container"} "${storage.bucket}"`;
    throw new Refusal("LockUnavailable", `The ${place} ${ENABLE[storage.type]}. Or else remove the policy's lock.`);
  }

  async function* pages(
    prefix: string,
    query: Pick<VersionQuery, "after" | "folders">,
  ): AsyncGenerator<{ versions: ListedVersion[]; folders: string[] }> {
    const start = fullKeyStart(storage.prefix, prefix);
    const action = `list the versions in ${url(prefix)}`;
    let page: string | undefined;
    do {
      const { next, ...found } = await ask(action, (signal) => backend.listPage({ ...query, start, page }, signal));
      if (next && next === page) throw new Error(`Cannot ${action}: the server repeats one page.`);
      yield found;
      page = next;
    } while (page);
  }

  /** Each key's versions and markers, oldest first. */
  async function* entries(prefix: string, after?: string): AsyncGenerator<[string, ListedVersion[]]> {
    const hidden = fullKeyStart(storage.prefix, "").length;
    const last = after && full(after);
    const byKey = new Map<string, ListedVersion[]>();
    function* take(keys: string[]): Generator<[string, ListedVersion[]]> {
      for (const key of keys) {
        // Equal times keep the server's order: S3 lists the newest first, and Azure the oldest.
        const found = byKey.get(key) ?? [];
        if (storage.type === "s3") found.reverse();
        byKey.delete(key);
        yield [key.slice(hidden), found.sort((a, b) => +a.isCurrent - +b.isCurrent || a.modifiedAt - b.modifiedAt)];
      }
    }
    for await (const { versions } of pages(prefix, { after: last })) {
      for (const version of versions) {
        if (version.key.endsWith("/") || (last && version.key <= last)) continue;
        if (!byKey.has(version.key)) byKey.set(version.key, []);
        byKey.get(version.key)?.push(version);
      }
      // The last key may go on in the next page.
      yield* take([...byKey.keys()].sort().slice(0, -1));
    }
    yield* take([...byKey.keys()]);
  }

  async function entriesOf(key: string): Promise<ListedVersion[]> {
    for await (const [listed, found] of entries(key)) return listed === key ? found : [];
    return [];
  }

  const dataOf = (found: ListedVersion[]): ListedVersion[] => found.filter(({ isMarker }) => !isMarker);

  function lockOf(key: string, version: string, signal?: AbortSignal): Promise<VersionLock> {
    return ask(`read the lock of ${url(key)}`, (stop) => backend.lockOf(full(key), version, stop), key, signal);
  }

  function discard(key: string, version: string): Promise<boolean> {
    return request({
      action: `delete a version of ${url(key)}`,
      attempt: (signal) => backend.delete(full(key), version, signal).then(() => true),
      // Servers differ in how they refuse a locked version, and some do not tell that from a missing right.
      recover: (fault, fail) => (isPassing(fault) || isMissingBucket(fault) ? fail() : isMissingObject(fault)),
    });
  }

  const versions: Versions = {
    requireLocking,
    async *list(prefix, after) {
      for await (const [key, found] of entries(prefix, after))
        if (dataOf(found).length > 0) yield { key, versions: dataOf(found) };
    },
    of: async (key) => dataOf(await entriesOf(key)),
    async folders(parent) {
      const { length } = fullKeyStart(storage.prefix, parent);
      const names = new Set<string>();
      for await (const { folders } of pages(parent, { folders: true }))
        for (const folder of folders) names.add(folder.slice(length, -1));
      return [...names].filter(isPlainPath);
    },
    lockOf,
    async lock(key, version, until, mode, signal) {
      const present = await lockOf(key, version, signal);
      if (present.until >= until) return;
      const kept = present.until > Date.now() ? (present.mode ?? mode) : mode;
      const attempt = (stop: AbortSignal): Promise<void> =>
        backend.lock(full(key), version, new Date(until), kept, stop);
      await ask(`lock ${url(key)}`, attempt, key, signal).catch(async (error) => {
        // Another task may have locked it for longer meanwhile.
        if (!(error instanceof Refusal) || (await lockOf(key, version, signal)).until < until) throw error;
      });
    },
    discard,
    pileUp: (key) => (written.get(key)?.refusals ?? 0) >= REFUSALS_OF_A_PILE,
  };

  return {
    versions,
    async lockedUntil(key, after = Date.now()) {
      if (!(await canLock())) return undefined;
      const found = await versions.of(key).catch(unlessRefused([]));
      let latest = 0;
      for (const { id } of new Set([...found.slice(0, 1), ...found.slice(-MOST_VERSIONS)])) {
        const { until, isHeld } = await lockOf(key, id).catch(unlessRefused<VersionLock>({ until: 0 }));
        latest = Math.max(latest, isHeld ? Number.POSITIVE_INFINITY : until);
      }
      return latest > after ? latest : undefined;
    },
    async supersede(key, version) {
      const before = written.get(key);
      const noted = { version, refusals: before?.refusals ?? 0 };
      written.set(key, noted);
      if (!before || before.version === version) return;
      // The record is stored, so a version that stays behind must not fail the write.
      const isGone = await discard(key, before.version).catch(() => undefined);
      if (isGone !== undefined) noted.refusals = isGone ? 0 : noted.refusals + 1;
    },
    async purge(key) {
      if (!(await canLock())) return;
      const found = await entriesOf(key).catch(unlessRefused([]));
      // A current version was written after the deletion.
      if (dataOf(found).some(({ isCurrent }) => isCurrent)) return;
      let left = dataOf(found).length;
      for (const { id } of dataOf(found).slice(0, MOST_VERSIONS)) if (await discard(key, id)) left--;
      // Without its markers, a version that stays would be current again.
      if (left === 0) for (const { id } of found.filter(({ isMarker }) => isMarker)) await discard(key, id);
    },
  };
}

/** For a `catch`: credentials without the rights on versions work as they do in a bucket that has none. */
function unlessRefused<T>(instead: T): (error: unknown) => T {
  return (error) => {
    if (error instanceof ObjectMissing || (error instanceof Refusal && error.reason === VERSIONS_REFUSED))
      return instead;
    throw error;
  };
}
