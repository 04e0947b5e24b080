import { isDamageOfOneCopy } from "../../../shared/database/operations/backups.ts";
import {
  findObject,
  isFolderOf,
  type ListedBackup,
  listStoredBackups,
  type ManifestCache,
} from "../../../shared/database/stored-backups.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { Rules } from "../../../shared/recovery/retention/rules.ts";
import type { Catalog } from "../../../shared/recovery/timeline.ts";
import { sharedFolders } from "../../../shared/repository/backup-objects.ts";
import { readCatalog } from "../../../shared/repository/catalog.ts";
import { deleteMarker } from "../../../shared/repository/deletion/delete.ts";
import { MIRRORING_FOLDER, markRetired, sweepRetired } from "../../../shared/repository/deletion/retire.ts";
import { manifestKey } from "../../../shared/repository/manifest.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";
import { isLocked } from "../../../shared/storage/versions.ts";
import { copyBackup, mendBackup } from "./copy-backup.ts";
import { keepIn, type Link } from "./input.ts";
import { type Holdings, NOTHING, notToCopy, pruneMirror, type Unwanted } from "./mirror-retention.ts";
import type { OwnTimelines } from "./own-timelines.ts";
import { Presence } from "./presence.ts";
import { SeparatePlaces } from "./separate-places.ts";

/** How often all is listed while no backup comes or goes. */
const SURVEY_MS = 600_000;
/** After a fault that a person has to mend. */
const FAULTY_SURVEY_MS = 30_000;
/** How often the mirror's backups are checked for missing objects. */
const AUDIT_MS = 3_600_000;
/** How many of the newest folders are asked for their manifests in every round. */
const WATCHED_FOLDERS = 4;
/** No folder's name begins so. */
const PROBE = "_probe-";

type Offered = ListedBackup & { source: ObjectStore };

/** Keeps a mirror's backups up with the database's own, and carries out the mirror's retention. */
export class BackupMirror {
  /** The newest that the mirror holds, safety backups aside. */
  lastBackup?: ListedBackup;
  /** Undefined until the first survey has decided, or failed to. */
  unwanted?: Unwanted;
  readonly #link: Link;
  readonly #rules?: Rules;
  readonly #timelines: OwnTimelines;
  readonly #places: SeparatePlaces;
  readonly #caches = new Map<ObjectStore, ManifestCache>();
  /** Backups that are damaged at the source or whose key is gone, and older than one that the mirror has. */
  readonly #givenUp = new Set<string>();
  #last = { look: "", dueAt: 0, faults: [] as unknown[] };
  #auditAt = 0;

  constructor(link: Link, timelines: OwnTimelines, rules: Rules | undefined) {
    this.#link = link;
    this.#timelines = timelines;
    this.#rules = rules;
    this.#places = new SeparatePlaces(link.mirror, [...link.sources, ...link.mirrors]);
    if (!rules) this.unwanted = NOTHING;
  }

  /** Returns what went wrong. While nothing changes, it takes one listing of each source. */
  async round(): Promise<unknown[]> {
    const { sources, signal } = this.#link;
    const look = JSON.stringify(await Promise.all(sources.map((source) => this.#look(source).catch(() => "failed"))));
    if (look === this.#last.look && performance.now() < this.#last.dueAt) return this.#last.faults;
    const faults: unknown[] = [];
    // A deletion that meets a lock is tried again at a later survey.
    await this.#survey(faults).catch((error) => isLocked(error) || keepIn(faults, signal)(error));
    this.unwanted ??= NOTHING;
    const { policy, safetyBackups } = this.#rules ?? {};
    const shortestRule = Math.min(policy?.window?.ms ?? Infinity, safetyBackups?.ms ?? Infinity);
    const pauses = faults.map((fault) => (fault instanceof Refusal ? FAULTY_SURVEY_MS : 0));
    this.#last = { look, faults, dueAt: performance.now() + Math.min(SURVEY_MS, shortestRule / 10, ...pauses) };
    return faults;
  }

  /** Changes whenever a source gains a backup. */
  async #look(source: ObjectStore): Promise<string[]> {
    const { name } = this.#link.lineage.database;
    const folders = (await source.folders("")).filter((folder) => isFolderOf(folder, name)).sort();
    const known = this.#cacheOf(source);
    const watched = folders.slice(-WATCHED_FOLDERS);
    const isWhole = async (folder: string): Promise<boolean> =>
      known.has(folder) || (await findObject(source, manifestKey(folder))) !== undefined;
    return [...folders, (await Promise.all(watched.map(isWhole))).join()];
  }

  async #survey(faults: unknown[]): Promise<void> {
    const link = this.#link;
    const { mirror, signal } = link;
    const keep = keepIn(faults, signal);
    await this.#places.prove(this.#markers + PROBE, signal);
    const unreadable = new Map<string, Refusal>();
    let held = await this.#listHeld(unreadable);
    const { offered, isComplete } = await this.#listOffered(held, faults);
    const isHeld = ({ folder }: ListedBackup): boolean => held.some((backup) => backup.folder === folder);
    const mayPrune = isComplete && !link.lacksSource && this.#places.isProved;
    const holdings = async (): Promise<[Holdings, Holdings]> => {
      const own = await this.#catalogOf(mirror);
      const others = mayPrune ? await Promise.all(link.sources.map((source) => this.#catalogOf(source))) : [];
      const backups = [...held, ...offered.filter((backup) => !isHeld(backup))];
      return [
        { backups: held, archives: [own] },
        { backups, archives: [own, ...others] },
      ];
    };
    const rules = this.#rules;
    // Without a decision everything is copied, which loses nothing.
    const found = rules && (await holdings().catch(keep));
    const unwanted = rules && found ? notToCopy(link, rules, ...found) : NOTHING;
    this.unwanted = unwanted;

    const isLeftOut = ({ folder }: Offered): boolean => unwanted.backups.has(folder) || this.#givenUp.has(folder);
    const wanted = offered.filter((backup) => !isHeld(backup) && !isLeftOut(backup));
    if (wanted.length > 0 || performance.now() >= this.#auditAt) await this.#audit(held, offered, wanted, faults);
    const unfinished: ListedBackup[] = [];
    for (const backup of wanted.toSorted((a, b) => timeOf(b) - timeOf(a))) {
      await this.#copy(backup, unreadable.get(backup.folder)).then(
        () => unreadable.delete(backup.folder),
        (error) => {
          const isLost =
            error instanceof Refusal && (isDamageOfOneCopy(error.reason) || error.reason === "EncryptionKeyNotFound");
          if (isLost && this.lastBackup && timeOf(this.lastBackup) > timeOf(backup))
            return void this.#givenUp.add(backup.folder);
          keep(error);
          unfinished.push(backup);
        },
      );
      if (wanted.length > 1) await this.#listHeld();
    }
    if (wanted.length > 0) held = await this.#listHeld();
    faults.push(...unreadable.values());
    if (!isComplete) return;
    await this.#settle(unfinished);
    if (rules && found && mayPrune) await pruneMirror(link, rules, ...(wanted.length > 0 ? await holdings() : found));
    // A sweep would take what an unfinished copy has brought into a retired folder.
    if (unfinished.length === 0)
      while (!(await sweepRetired(mirror, link.lineage.database.name))) signal.throwIfAborted();
  }

  async #listHeld(unreadable?: Map<string, Refusal>): Promise<ListedBackup[]> {
    const { mirror, lineage } = this.#link;
    const held = await listStoredBackups(mirror, lineage.database, this.#cacheOf(mirror), (folder, fault) =>
      unreadable?.set(folder, fault),
    );
    this.lastBackup = held.findLast(({ manifest }) => !manifest.safety);
    return held;
  }

  /** Backups of one second in two storages may have one folder's name. A mirror can hold only one of them. */
  async #listOffered(held: ListedBackup[], faults: unknown[]): Promise<{ offered: Offered[]; isComplete: boolean }> {
    const { sources, lineage, signal } = this.#link;
    const owners = new Map(held.map(({ folder, manifest }) => [folder, manifest.owner]));
    const offered: Offered[] = [];
    let isComplete = true;
    for (const source of sources) {
      const listed = await listStoredBackups(source, lineage.database, this.#cacheOf(source), (folder, fault) => {
        if (!owners.has(folder)) faults.push(fault);
      }).catch(keepIn(faults, signal));
      if (!listed) isComplete = false;
      const taken = new Set<string>();
      for (const { folder, manifest } of listed ?? []) {
        if ((owners.get(folder) ?? manifest.owner) !== manifest.owner) taken.add(folder);
        else if (sharedFolders(manifest).some((shared) => taken.has(shared))) faults.push(nameTaken(source, folder));
        else if (!offered.some((other) => other.folder === folder)) {
          owners.set(folder, manifest.owner);
          offered.push({ folder, manifest, source });
        }
      }
    }
    return { offered, isComplete };
  }

  /** Checks every backup when that is due, and otherwise those whose objects the new ones share. */
  async #audit(held: ListedBackup[], offered: Offered[], wanted: Offered[], faults: unknown[]): Promise<void> {
    const link = this.#link;
    const isDue = performance.now() >= this.#auditAt;
    const shared = new Set(wanted.flatMap(({ manifest }) => sharedFolders(manifest)));
    const before = faults.length;
    let presence = new Presence(link.mirror);
    for (const backup of held.filter(({ folder }) => isDue || shared.has(folder))) {
      // A full backup begins a new chain, and the last one's listings are of no more use.
      if (sharedFolders(backup.manifest).length === 0) presence = new Presence(link.mirror);
      const source = offered.find(({ folder }) => folder === backup.folder)?.source;
      await mendBackup(link, source, backup, presence).catch(keepIn(faults, link.signal));
    }
    if (faults.length > before) this.#auditAt = 0;
    else if (isDue) this.#auditAt = performance.now() + AUDIT_MS;
  }

  /** `unreadable`: the mirror has a manifest there that cannot be used. */
  async #copy({ source, folder, manifest }: Offered, unreadable: Refusal | undefined): Promise<void> {
    const { mirror, signal } = this.#link;
    if (unreadable && unreadable.reason !== "ManifestDamaged") throw unreadable;
    for (const name of [folder, ...sharedFolders(manifest)])
      await mirror.put(this.#markers + name, Buffer.from(`${source.url(name)}\n`), { signal });
    try {
      await copyBackup(this.#link, source, folder, unreadable !== undefined);
    } catch (error) {
      // A backup that was deleted meanwhile is no fault.
      if (await findObject(source, manifestKey(folder))) throw error;
    }
  }

  /** Leaves to the sweep each folder that was written to and has no manifest: a shared one, or an abandoned copy. */
  async #settle(unfinished: ListedBackup[]): Promise<void> {
    const { mirror } = this.#link;
    const needed = new Set(unfinished.flatMap(({ folder, manifest }) => [folder, ...sharedFolders(manifest)]));
    for await (const { key } of mirror.list(this.#markers)) {
      const folder = key.slice(this.#markers.length);
      if (needed.has(folder)) continue;
      if (!folder.startsWith(PROBE) && !(await findObject(mirror, manifestKey(folder))))
        await markRetired(mirror, folder);
      await deleteMarker(mirror, key);
    }
  }

  /** Under this prefix, a marker stands for each folder that a copy is writing to. */
  get #markers(): string {
    const { namespace, name } = this.#link.lineage.database;
    return `${MIRRORING_FOLDER}/${namespace}/${name}/`;
  }

  async #catalogOf(store: ObjectStore): Promise<Catalog> {
    return readCatalog(store, await this.#timelines.in(store));
  }

  #cacheOf(store: ObjectStore): ManifestCache {
    const cache = this.#caches.get(store) ?? new Map();
    this.#caches.set(store, cache);
    return cache;
  }
}

function timeOf({ manifest }: ListedBackup): number {
  return Date.parse(manifest.consistentAt);
}

function nameTaken(source: ObjectStore, folder: string): Refusal {
  const why = `${source.url(folder)} needs a folder whose name the mirror has given to another storage's backup.`;
  return new Refusal("MirrorConflict", `${why} Take a full backup.`);
}
