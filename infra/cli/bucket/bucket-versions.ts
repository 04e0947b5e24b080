import { Refusal } from "../../../shared/errors.ts";
import { firstFew } from "../../../shared/format.ts";
import { manifestKey } from "../../../shared/repository/manifest.ts";
import type { Manifest } from "../../../shared/repository/manifest-schema.ts";
import { checkPartsPresent } from "../../../shared/repository/open-backup.ts";
import { mapAll } from "../../../shared/storage/map-in-order.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";
import type { VersionsToRead } from "../../../shared/storage/versions.ts";
import { readMoment } from "../commands/point.ts";
import { remark } from "../terminal/output.ts";

export interface VersionOptions {
  versions?: boolean;
  versionsBefore?: string;
}

const LOOKS_AT_ONCE = 8;
/** The refusals that deleted or overwritten objects cause. */
const LOSS = /Damaged|Missing$|^NoGoodBackup|^BackupNotFound|Gap|^TargetPastArchive|^NoArchive|^NoBinlogs/;

export function versionsAsked({ versions, versionsBefore }: VersionOptions): VersionsToRead | undefined {
  if (versionsBefore !== undefined) return { before: readMoment(versionsBefore, "--versions-before") };
  return versions ? {} : undefined;
}

/** What Refloat itself has deleted may have lost half of its versions since, and must not be chosen over a whole backup. */
export async function requireWholeIfDeleted(store: ObjectStore, folder: string, manifest: Manifest): Promise<void> {
  const all = store.current && (await store.versions?.of(manifestKey(folder)));
  if (all && !all.some(({ isCurrent }) => isCurrent)) await checkPartsPresent(store, folder, manifest);
}

/** Tells of locked backups that are not among `found`. */
export async function warnOfHiddenBackups(store: ObjectStore, found: readonly string[]): Promise<void> {
  if (!(await hidesVersions(store))) return;
  const others = ((await store.versions?.folders("").catch(() => [])) ?? []).filter((name) => !found.includes(name));
  const locks = await mapAll(others, { limit: LOOKS_AT_ONCE }, async (name) => store.lockedUntil?.(manifestKey(name)));
  const hidden = others.filter((_, at) => locks[at]);
  if (hidden.length === 0) return;
  remark(`Warning: Locked backups have been deleted or overwritten: ${firstFew(hidden)}. Add --versions to read them.`);
}

/** A sentence to add to a report of damage, or nothing. */
export async function versionsHint(store: ObjectStore): Promise<string[]> {
  return (await hidesVersions(store))
    ? ["The bucket has object lock. Add --versions to read the locked versions."]
    : [];
}

export async function withVersionsHint(error: unknown, store: ObjectStore | undefined): Promise<unknown> {
  if (store && error instanceof Refusal && LOSS.test(error.reason))
    error.message = [error.message, ...(await versionsHint(store))].join(" ");
  return error;
}

async function hidesVersions({ versions, current }: ObjectStore): Promise<boolean> {
  if (!versions || current) return false;
  return versions.requireLocking().then(
    () => true,
    () => false,
  );
}
