import { scanSegment } from "../engines/mysql/binlog/scan-segment.ts";
import { findWalCommit, findWalMark } from "../engines/postgres/scan-wal.ts";
import type { ArchiveReader, Commit, FoundCommit } from "../recovery/archive-reader.ts";
import { buildHistory, type History, type HistoryFacts } from "../recovery/history.ts";
import type { Route } from "../recovery/route.ts";
import type { RecoveryTarget, WalMark } from "../recovery/target.ts";
import { type Catalog, inOrder } from "../recovery/timeline.ts";
import { mapInOrder } from "../storage/map-in-order.ts";
import type { ObjectStore, Storage } from "../storage/object-store.ts";
import { storageUrl } from "../storage/storage-from-spec.ts";
import { findTimelines, readCatalog } from "./catalog.ts";
import type { BackupPoint, DatabaseIdentity } from "./manifest-schema.ts";
import { collectedRoute } from "./percona/collected-route.ts";
import { listSegments, openSegment, readSegmentHeader, type Segment, type SegmentHeader } from "./segment.ts";

const HEADERS_AT_ONCE = 8;

/** The storages that a database has archived its log to, open. The one that it uses now comes first. */
export class Archives implements ArchiveReader {
  readonly stores: readonly ObjectStore[];
  /** Why a storage that the database used earlier cannot be read. */
  readonly problems: unknown[] = [];
  /** Runs before a timeline is listed afresh, and may store again what has gone from it. */
  refill?: () => Promise<unknown>;
  readonly #required: number;
  readonly #headers = new Map<string, SegmentHeader>();

  /** A fault of one of the first `required` stores is thrown. */
  constructor(stores: readonly ObjectStore[], required = stores.length) {
    this.stores = stores;
    this.#required = required;
  }

  get url(): string {
    return this.stores.map((store) => store.url()).join(" and ");
  }

  storeOf({ archive = 0 }: Pick<Segment, "archive">): ObjectStore {
    return this.stores[archive] as ObjectStore;
  }

  /** One catalog for each store. With `search`, the timelines of that database that no root leads to are found too. */
  readCatalogs(roots: readonly string[], search?: DatabaseIdentity): Promise<Catalog[]> {
    const read = async (store: ObjectStore, index: number): Promise<Catalog> => {
      try {
        return await readCatalog(store, [...roots, ...(search ? await findTimelines(store, search) : [])]);
      } catch (error) {
        if (index < this.#required) throw error;
        this.problems.push(error);
        return new Map();
      }
    };
    return Promise.all(this.stores.map(read));
  }

  /** A database's history, with all that these stores hold of it. */
  async readHistory(facts: Omit<HistoryFacts, "archives">, { search = false } = {}): Promise<History> {
    const { server, origins = [], backups, database } = facts;
    const roots = [
      ...backups.map(({ point }) => point.timeline),
      ...origins.flatMap(({ timeline, parent }) => [timeline, parent]),
      ...(server ? [server.timeline] : []),
    ];
    return buildHistory({ ...facts, archives: await this.readCatalogs(roots, search ? database : undefined) });
  }

  /** A timeline's segments, with those of one storage listed afresh, since compaction or an outage has taken `gone`. */
  async relist(segments: readonly Segment[], gone: Segment): Promise<Segment[]> {
    const { archive, key } = gone;
    await this.refill?.();
    const listed = await listSegments(this.storeOf(gone), key.split("/")[1] ?? "");
    const others = segments.filter((segment) => segment.archive !== archive);
    return inOrder([...others, ...listed.map((segment) => ({ ...segment, archive }))]);
  }

  async readHeader(segment: Segment): Promise<SegmentHeader> {
    const id = `${segment.archive}/${segment.key}`;
    const header = this.#headers.get(id) ?? (await readSegmentHeader(this.storeOf(segment), segment));
    this.#headers.set(id, header);
    return header;
  }

  async findCommit(segment: Segment, wanted: (commit: Commit) => boolean): Promise<FoundCommit | undefined> {
    const store = this.storeOf(segment);
    const open = await openSegment(store, segment);
    if (open.header.wal) return findWalCommit(store, segment, open, wanted);
    let { before } = open.header;
    for await (const pieces of scanSegment(store, segment, open)) {
      for (const piece of pieces) {
        if (piece.kind !== "commit") continue;
        if (wanted(piece.transaction)) return { before, committedAt: piece.transaction.committedAt };
        before = before.advancedTo(piece.transaction.gtid);
      }
    }
    return undefined;
  }

  async findMark(segments: readonly Segment[], mark: WalMark): Promise<number | undefined> {
    const found = mapInOrder(segments.toReversed(), { limit: HEADERS_AT_ONCE }, async (segment) => {
      const store = this.storeOf(segment);
      return findWalMark(store, segment, await readSegmentHeader(store, segment), mark);
    });
    for await (const lsn of found) if (lsn !== undefined) return lsn;
    return undefined;
  }

  async collected(backup: BackupPoint, target: RecoveryTarget, crossGaps: boolean): Promise<Route | undefined> {
    for (const [archive, store] of this.stores.slice(0, this.#required).entries()) {
      const route = await collectedRoute(store, backup, target, crossGaps);
      for (const segment of route?.flatMap(({ timeline }) => timeline.segments) ?? []) segment.archive = archive;
      if (route) return route;
    }
    return undefined;
  }
}

/** Where a database's binlogs are. It must be possible to read those in `current`. */
export interface ArchivePlaces {
  current: Storage[];
  former: Storage[];
}

export async function withArchives<T>(
  { current, former }: ArchivePlaces,
  open: (storage: Storage) => Promise<ObjectStore>,
  use: (archives: Archives) => Promise<T>,
): Promise<T> {
  const stores: ObjectStore[] = [];
  const problems: unknown[] = [];
  try {
    for (const storage of current) stores.push(await open(storage));
    for (const storage of former) {
      await open(storage).then(
        (store) => stores.push(store),
        (error) => problems.push(error),
      );
    }
    const archives = new Archives(stores, current.length);
    archives.problems.push(...problems);
    return await use(archives);
  } finally {
    for (const store of stores) store.close();
  }
}

export function isSamePlace(a: Storage, b: Storage): boolean {
  // Without an endpoint, an Azure container is in whichever account its Secret names.
  const endpointOf = (storage: Storage): string | undefined =>
    storage.type === "filesystem"
      ? undefined
      : (storage.endpointUrl ?? (storage.type === "azure" ? storage.accountName.secretName : undefined));
  return storageUrl(a) === storageUrl(b) && endpointOf(a) === endpointOf(b);
}

/** A request may have named another place for its backup's binlogs than the one that gets the new ones. */
export function withArchive({ current, former }: ArchivePlaces, own: Storage): ArchivePlaces {
  const isAmong = current.some((storage) => isSamePlace(storage, own));
  return { current: isAmong ? current : [...current, own], former };
}
