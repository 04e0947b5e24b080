import { existsSync } from "node:fs";
import { Refusal } from "../../../shared/errors.ts";
import { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import { DeletionProof } from "../../../shared/repository/deletion/proof.ts";
import { type BackupPoint, type DatabaseIdentity, pointSchema } from "../../../shared/repository/manifest-schema.ts";
import type { BackupFacts, StoredBackup } from "../../../shared/repository/stored-backup.ts";
import type { EngineContext } from "../engines/engine.ts";
import { folderBytes } from "../files/free-space.ts";
import type { Journal, Workspace } from "./workspace.ts";

/** Stands for a timeline that a folder does not name. */
const UNKNOWN_TIMELINE = "00000000-0000-0000-0000-000000000000";

/** What the first member held. Another that holds no more needs no safety backup. */
export interface FirstMember {
  first?: BackupPoint;
  stoppedAt?: number;
  settings?: Record<string, string>;
}

export interface KeepInput extends FirstMember {
  /** The uid of the restore. */
  owner: string;
  into: DatabaseIdentity;
  member: number;
}

export interface KeptData {
  point: BackupPoint;
  folder: string;
  settings: Record<string, string>;
}

/** What a stopped member's files are, as far as they tell without a server. Undefined if they hold no user's data. */
export async function describeOldData(
  dataDir: string,
  { stoppedAt = Date.now(), settings = {} }: Pick<Journal, "stoppedAt" | "settings">,
  database: DatabaseIdentity,
  { engine: { files } }: EngineContext,
): Promise<BackupFacts | undefined> {
  if (!(await files.holdsUserData(dataDir))) return undefined;
  return {
    ...(await files.describe(dataDir, database, settings)),
    database,
    container: "tar",
    timeline: (await files.timeline(dataDir, database)) ?? UNKNOWN_TIMELINE,
    consistentAt: new Date(stoppedAt).toISOString(),
    firstBinlogAt: await files.firstBinlogAt?.(dataDir).catch(() => undefined),
  };
}

/** Reads the first member's files before the swap. It fixes the time of the stop, which all safety backups share. */
export async function describeFirstMember(
  input: Pick<KeepInput, "owner" | "into">,
  context: EngineContext,
): Promise<FirstMember> {
  const workspace = context.engine.workspace(input.owner, context);
  const found = await workspace.readJournal();
  const { stoppedAt, settings } = found ? await workspace.writeJournal({ stoppedAt: Date.now(), ...found }) : {};
  const facts = await describeOldData(workspace.dataDir, { stoppedAt, settings }, input.into, context);
  return { first: facts && pointSchema.parse(facts), stoppedAt, settings };
}

/**
 * Hands a member's old data over to its safety backup, if it needs one. The first member's has been moved aside by
 * the swap. Another's is moved now, before a state transfer would replace it.
 */
export async function keepOldData(input: KeepInput, context: EngineContext): Promise<{ kept?: KeptData }> {
  const workspace = context.engine.workspace(input.owner, context);
  let journal = await workspace.readJournal();
  if (input.member > 0 && !journal) {
    const replaced = await describeOldData(workspace.dataDir, input, input.into, context);
    if (!replaced || holdsNoMore(replaced, input.first, await workspace.isGuarded())) return {};
    journal = await workspace.writeJournal({ phase: "kept", replaced });
  }
  if (!journal) return {};
  if (input.member > 0) await workspace.moveEntries(workspace.dataDir, workspace.previous);
  const replaced = journal.erased
    ? undefined
    : (journal.replaced ?? (await describeOldData(workspace.previous, journal, input.into, context)));
  if (!replaced) {
    await workspace.deletePrevious(
      DeletionProof.worthless(await context.engine.files.holdsUserData(workspace.previous)),
    );
    await workspace.remove();
    return {};
  }
  await workspace.writeJournal({ phase: "kept", replaced });
  return { kept: keptData(workspace, replaced) };
}

export function keptData({ previous }: Workspace, facts: BackupFacts): KeptData {
  return { point: pointSchema.parse(facts), folder: previous, settings: facts.settings };
}

/** A safety backup that is only on this volume, read as if it were stored. */
export async function openKeptFiles(
  owner: string,
  context: EngineContext,
  admit: (facts: BackupFacts) => void,
): Promise<StoredBackup> {
  const workspace = context.engine.workspace(owner, context);
  const journal = await workspace.readJournal();
  if (!journal?.replaced || journal.erased || !existsSync(workspace.previous)) {
    const why = `The safety backup's files are no longer in ${workspace.previous}.`;
    throw new Refusal("SafetyBackupMissing", `${why} The volume was replaced, or they were deleted.`);
  }
  admit(journal.replaced);
  const rawBytes = await folderBytes(workspace.previous);
  const facts = { ...journal.replaced, safety: { restore: owner, member: 0 } };
  return {
    facts,
    layout: "refloat",
    objects: 0,
    storedBytes: rawBytes,
    rawBytes,
    read: () => workspace.packPrevious(),
  };
}

export function holdsNoMore(
  { timeline, position, engine }: BackupFacts,
  first: BackupPoint | undefined,
  isReplica = false,
): boolean {
  // Outside Galera, two MariaDB servers may have given the same numbers to different transactions.
  if (isReplica && engine === "mariadb") return false;
  // An empty position may also mean binlogs that cannot be read.
  return (
    timeline === first?.timeline && position !== "" && GtidSet.parse(first.position).contains(GtidSet.parse(position))
  );
}
