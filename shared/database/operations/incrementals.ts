import { z } from "zod";
import { Refusal } from "../../errors.ts";
import { abridged } from "../../format.ts";
import { readAnnotation } from "../../kube/read-annotation.ts";
import { isSamePlace } from "../../repository/archives.ts";
import { BACKUP_CHAIN, BACKUP_TYPE } from "../../resources/annotations.ts";
import { BACKUP_TYPES, type Backup, type BackupType } from "../../resources/operations/backup.ts";
import { hasEnded } from "../../resources/operations/operation-kinds.ts";
import { readProgress } from "../../resources/operations/progress.ts";
import type { Storage } from "../../storage/object-store.ts";
import { readableAtOnce } from "../../storage/storage-class.ts";
import { isDamaged, isGood, isStoredAt, pointOf, timeOfBackup } from "./backups.ts";
import { locateBackup } from "./locate.ts";
import { restoreFaultOf } from "./restore-fault.ts";

/** A full backup and the incrementals since, as of one of them. Each restores alone: this only says when a full one is due. */
export const chainSchema = z.object({
  fullAt: z.iso.datetime(),
  fullBytes: z.number(),
  /** How many incrementals there have been, and the stored bytes of all of them and of the last. */
  length: z.number(),
  laterBytes: z.number(),
  lastBytes: z.number(),
});

export type Chain = z.infer<typeof chainSchema>;

/** An hour short of a week, so that a daily schedule's full backup keeps its weekday. */
const FULL_EVERY_MS = 167 * 3_600_000;
/** Each adds a folder that a restore lists and reads from. */
const LONGEST_CHAIN = 200;
/** An incremental of this share of a full backup saves too little for what it adds to each restore. */
const LARGEST_SHARE = 0.5;

export function chainOf(backup: Backup): Chain | undefined {
  return readAnnotation(backup, BACKUP_CHAIN, chainSchema);
}

/** The chain as of a backup that has just been stored. `before` is its base's, if it shares parts with that. */
export function extendChain(before: Chain | undefined, at: string, storedBytes: number): Chain {
  if (!before) return { fullAt: at, fullBytes: storedBytes, length: 0, laterBytes: 0, lastBytes: 0 };
  return { ...before, length: before.length + 1, laterBytes: before.laterBytes + storedBytes, lastBytes: storedBytes };
}

/** Percona's CRD has no field for it, so an annotation may ask too. */
export function typeAskedOf({ spec, metadata }: Backup): BackupType {
  const given = spec?.type ?? metadata.annotations?.[BACKUP_TYPE] ?? "Full";
  const type = BACKUP_TYPES.find((one) => one.toLowerCase() === given.trim().toLowerCase());
  if (type) return type;
  const field = spec?.type ? "spec.type" : `The annotation ${BACKUP_TYPE}`;
  throw new Refusal("InvalidSpec", `${field} is "${abridged(given)}". Set it to ${BACKUP_TYPES.join(" or ")}.`);
}

export interface BaseRequest {
  storage: Storage;
  now: number;
  /** A schedule asks, which leaves it to Refloat when to take a full backup. */
  isRoutine: boolean;
  /** The backup is read back as soon as it is stored. */
  isReadBack: boolean;
}

/** The newest of a database's backups in that storage, or why the next one must be full. */
export function chooseBase(
  backups: readonly Backup[],
  { storage, now, isRoutine, isReadBack }: BaseRequest,
): { base: Backup; folder: string; chain: Chain } | { whyFull: string } {
  if (storage.type === "filesystem") return { whyFull: "A claim holds one backup alone." };
  if (isReadBack && readableAtOnce(storage) !== storage) return { whyFull: "Earlier parts are in an archive tier." };
  const here = backups
    .filter((backup) => pointOf(backup) && folderIn(storage, backup))
    .sort((a, b) => timeOfBackup(b) - timeOfBackup(a));
  const base = here.find(({ metadata }) => !metadata.deletionTimestamp);
  const chain = base && chainOf(base);
  if (!base || !chain) return { whyFull: "The storage has no earlier backup to build on." };
  const isUnsound = (backup: Backup): boolean => isDamaged(backup) || restoreFaultOf(backup)?.damage !== undefined;
  const failed = isGood(base) ? here.find((one) => chainOf(one)?.fullAt === chain.fullAt && isUnsound(one)) : base;
  if (failed) return { whyFull: `Backup ${failed.metadata.name} has failed a check.` };
  if (chain.length >= LONGEST_CHAIN) return { whyFull: `The last full one is ${LONGEST_CHAIN} backups ago.` };
  if (isRoutine && now - Date.parse(chain.fullAt) >= FULL_EVERY_MS)
    return { whyFull: "The last full one is a week old." };
  const isDear = chain.laterBytes >= chain.fullBytes || chain.lastBytes >= LARGEST_SHARE * chain.fullBytes;
  if (isRoutine && isDear) return { whyFull: "So much has changed that a full one is cheaper." };
  return { base, chain, folder: folderIn(storage, base) as string };
}

/** A backup that is under way and builds on this one. */
export function builderOn(base: Backup, backups: readonly Backup[]): Backup | undefined {
  return backups.find((backup) => {
    const folder = (readProgress(backup)?.notes.base as { folder?: string } | undefined)?.folder;
    const parent = base.status?.destination?.replace(/\/[^/]*$/, "");
    return !hasEnded(backup) && folder !== undefined && isStoredAt(base, `${parent}/${folder}`);
  });
}

/** The backup's folder, if it is in that storage. */
export function folderIn(storage: Storage, { status }: Backup): string | undefined {
  try {
    const place = locateBackup(status ?? {}, undefined, "status");
    return isSamePlace(place.storage, storage) ? place.folder : undefined;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return undefined;
  }
}
