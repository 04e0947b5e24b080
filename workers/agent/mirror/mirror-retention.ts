import type { ListedBackup } from "../../../shared/database/stored-backups.ts";
import { Refusal } from "../../../shared/errors.ts";
import { buildHistory } from "../../../shared/recovery/history.ts";
import { type Decision, decideRetention } from "../../../shared/recovery/retention/decide.ts";
import type { BackupFacts } from "../../../shared/recovery/retention/inventory.ts";
import type { Rules } from "../../../shared/recovery/retention/rules.ts";
import { dropped } from "../../../shared/recovery/retention/verdict.ts";
import type { Catalog } from "../../../shared/recovery/timeline.ts";
import { deleteObjects } from "../../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../../shared/repository/deletion/proof.ts";
import { retireBackup } from "../../../shared/repository/deletion/retire.ts";
import { deleteTimelineRecords } from "../../../shared/repository/deletion/timeline-records.ts";
import { manifestKey } from "../../../shared/repository/manifest.ts";
import { pointSchema } from "../../../shared/repository/manifest-schema.ts";
import { mapAll } from "../../../shared/storage/map-in-order.ts";
import type { Link } from "./input.ts";

/** What one or more sites hold of a database. */
export interface Holdings {
  backups: readonly ListedBackup[];
  archives: readonly Catalog[];
}

/** What a decision lets go: backups by folder, segments by key, and whole timelines by the id that they are stored under. */
export interface Unwanted {
  backups: ReadonlySet<string>;
  segments: ReadonlySet<string>;
  timelines: ReadonlySet<string>;
}

/** By folder, the backups that must not be counted on, and those that cannot be deleted yet. */
type Marks = Record<"broken" | "locked", Set<string>>;

const LOOKS_AT_ONCE = 8;

export const NOTHING: Unwanted = { backups: new Set(), segments: new Set(), timelines: new Set() };

/** What is not worth copying, since the mirror's rules would delete it again. `all` includes what the mirror holds. */
export function notToCopy(link: Link, rules: Rules, held: Holdings, all: Holdings): Unwanted {
  const overall = unwantedBy(decide(link, rules, all));
  if (held.backups.length === 0) return overall;
  // Until a newer backup has arrived, the mirror's own still need the log that leads on from them.
  const meanwhile = unwantedBy(decide(link, rules, { backups: held.backups, archives: all.archives }));
  return { ...common(overall, meanwhile), backups: overall.backups };
}

/**
 * Deletes from the mirror what its rules drop twice: over all sites, so that it is not copied again, and over the
 * mirror alone, so that nothing in another site can stand for a copy here.
 */
export async function pruneMirror(link: Link, rules: Rules, held: Holdings, all: Holdings): Promise<void> {
  const { mirror, signal } = link;
  const isLocked = async (key: string): Promise<boolean> => (await mirror.lockedUntil?.(key)) !== undefined;
  const overall = unwantedBy(decide(link, rules, all));
  const marks: Marks = { broken: new Set(), locked: new Set() };
  for (const folder of common(overall, unwantedBy(decide(link, rules, held))).backups)
    if (await isLocked(manifestKey(folder))) marks.locked.add(folder);
  const proofs = new Map<string, DeletionProof>();
  let going: Unwanted;
  for (;;) {
    const alone = decide(link, rules, held, marks);
    going = common(overall, unwantedBy(alone));
    if (going.backups.size + going.segments.size + going.timelines.size === 0) return;
    const relied = alone.backups.find(({ needed, subject }) => needed && !proofs.has(subject.name))?.subject.name;
    if (!relied) break;
    try {
      proofs.set(relied, await DeletionProof.stored(mirror, relied));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      marks.broken.add(relied);
    }
  }
  const [proof] = proofs.values();
  if (!proof) return;

  // The log was judged as if these backups were gone, so they go first.
  for (const folder of going.backups) {
    signal.throwIfAborted();
    await retireBackup(mirror, folder, proof);
  }
  const keys = [...going.segments];
  const locks = await mapAll(keys, { limit: LOOKS_AT_ONCE, signal }, isLocked);
  await deleteObjects(
    mirror,
    keys.filter((_, at) => !locks[at]),
    proof,
  );
  if (!locks.includes(true)) for (const id of going.timelines) await deleteTimelineRecords(mirror, id, proof);
}

function decide(link: Link, rules: Rules, { backups, archives }: Holdings, marks?: Marks): Decision {
  const { lineage, encryptedSince } = link;
  const regular = backups.filter(({ manifest }) => !manifest.safety);
  const known = regular.map(({ folder, manifest }) => ({ kind: "", name: folder, point: pointSchema.parse(manifest) }));
  const history = buildHistory({ ...lineage, backups: known, archives });
  const points = new Map(history.backups.map(({ name, point }) => [name, point]));
  const factsOf = ({ folder, manifest }: ListedBackup): BackupFacts => {
    const at = Date.parse(manifest.consistentAt);
    const mayBeForged = !manifest.encryption && encryptedSince !== undefined && at > Date.parse(encryptedSince);
    const state = mayBeForged || marks?.broken.has(folder) ? "bad" : "good";
    return {
      kind: "",
      name: folder,
      state,
      createdAt: at,
      at,
      point: points.get(folder),
      held: marks?.locked.has(folder) === true,
      dataStays: false,
    };
  };
  // A database of the same name may live on in another Kubernetes cluster, and store its backups here.
  const isOwn = ({ manifest }: ListedBackup): boolean => manifest.database.uid === lineage.database.uid;
  const others = new Set(regular.filter((backup) => !isOwn(backup)).map(({ folder }) => folder));
  const safety = backups.filter((backup) => backup.manifest.safety && isOwn(backup));
  const inventory = {
    database: lineage.database,
    backups: regular.filter(isOwn).map(factsOf),
    safetyBackups: safety.map((backup) => ({ ...factsOf(backup), stored: true })),
    foreignBackups: history.backups.filter(({ name }) => others.has(name)),
    drills: [],
    snapshots: [],
    catalog: history.catalog,
    live: history.live?.id,
    leftBehind: history.leftBehind.map(({ id }) => id),
  };
  return decideRetention(inventory, rules, Date.now());
}

function unwantedBy({ backups, safetyBackups, binlogs }: Decision): Unwanted {
  const ranges = dropped(binlogs);
  const whole = ranges.filter(({ verdict }) => verdict.type === "Timeline");
  return {
    backups: new Set(dropped([...backups, ...safetyBackups]).map(({ subject }) => subject.name)),
    segments: new Set(ranges.flatMap(({ subject }) => subject.segments.map(({ key }) => key))),
    timelines: new Set(whole.flatMap(({ subject }) => subject.timeline.copies ?? []).map(({ id }) => id)),
  };
}

function common(a: Unwanted, b: Unwanted): Unwanted {
  const both = (part: keyof Unwanted): Set<string> => new Set([...b[part]].filter((name) => a[part].has(name)));
  return { backups: both("backups"), segments: both("segments"), timelines: both("timelines") };
}
