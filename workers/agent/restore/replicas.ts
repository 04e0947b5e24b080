import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../../../shared/errors.ts";
import { DeletionProof } from "../../../shared/repository/deletion/proof.ts";
import type { BackupPoint, DatabaseIdentity } from "../../../shared/repository/manifest-schema.ts";
import type { Access } from "../engines/access.ts";
import type { EngineContext } from "../engines/engine.ts";
import { readRecord, writeRecord } from "../files/durable-files.ts";
import type { AgentContext } from "../protocol/protocol.ts";
import { describeOldData, holdsNoMore } from "./old-data.ts";
import type { RestoreInput } from "./request.ts";
import type { Workspace } from "./workspace.ts";

export interface GuardInput {
  /** The restore's uid. */
  owner: string;
  name: string;
  isPrimary: boolean;
  /** Missing once the database has been stopped. */
  access?: Access;
}

export interface RebuildInput extends Pick<RestoreInput, "backup" | "pitr" | "passwords" | "replicated" | "clone"> {
  into: DatabaseIdentity;
  /** The restored database, which serves. */
  access: Access;
  /** Where the restored primary began. */
  position: string;
  /** What the primary held before, and its safety backup holds now. */
  first?: BackupPoint;
}

const ANSWER_PATIENCE_MS = 20_000;

const POLL_MS = 100;

/** Gives up after a while, since the next attempt may be told another address. */
export async function whenUp<T>(ask: () => Promise<T>, { signal }: AgentContext): Promise<T> {
  for (const deadline = performance.now() + ANSWER_PATIENCE_MS; ; await sleep(POLL_MS, undefined, { signal })) {
    try {
      return await ask();
    } catch (error) {
      if (error instanceof Refusal || performance.now() > deadline) throw error;
    }
  }
}

export function requireRestored(found: string, timeline: string): void {
  if (found === timeline) return;
  const mend = "Check spec.connection.dataFolder in its BackupPolicy.";
  throw new Refusal("OtherDatabase", `The server has started on other data than the restored one. ${mend}`);
}

export function requireStillPrimary(found: string | undefined, name: string): void {
  if (found !== name)
    throw new Refusal(
      "PrimaryChanged",
      `${found} has become the primary since the restore began on ${name}. Restore again.`,
    );
}

/** Undefined if none answers. It refuses only where several might be the primary, or the servers are unsupported. */
export function unlessDown(error: unknown): undefined {
  if (error instanceof Refusal && ["SeveralPrimaries", "UnsupportedServer"].includes(error.reason)) throw error;
  return undefined;
}

/** What a replica keeps across its rebuild has one name for all restores, since the next may have to finish it. */
export const REPLICA_OWNER = "replica";

/** Notes which restore places a replica's guard, unless an earlier one's is still there. */
export async function claimReplica(workspace: Workspace, owner: string): Promise<void> {
  await mkdir(workspace.root, { recursive: true, mode: 0o700 });
  await mkdir(workspace.dataDir, { recursive: true });
  await rm(join(workspace.root, "journal.json"), { force: true });
  await workspace.keepServerFiles();
  if (!(await workspace.isGuarded())) await writeRecord(join(workspace.root, "guard-owner.json"), owner);
}

/** For a restore that has failed. An earlier restore's guard stays, since the files behind it are stale or not whole. */
export async function unguardReplica({ owner }: { owner: string }, context: EngineContext): Promise<void> {
  const workspace = context.engine.workspace(REPLICA_OWNER, context);
  if ((await readRecord<string>(join(workspace.root, "guard-owner.json"))) !== owner) return;
  await workspace.liftGuard();
  await workspace.remove();
}

/** Replaces a guarded replica's data by what `stage` builds. What it held beyond its primary has been set aside. */
export async function replaceReplica(
  workspace: Workspace,
  { into, first }: RebuildInput,
  { isVacated, stage }: { isVacated: boolean; stage: () => Promise<void> },
  context: EngineContext,
): Promise<void> {
  let journal = await workspace.readJournal();
  if (journal?.phase !== "swapped") await workspace.placeGuard();
  if (!journal) {
    // Once the data has been set aside, what lies there was written by a server that failed to start.
    const old = isVacated ? undefined : await describeOldData(workspace.dataDir, {}, into, context);
    journal = await workspace.writeJournal({ phase: "removing", replaced: old });
  }
  if (journal.phase === "removing") {
    const proof = DeletionProof.worthless(
      journal.replaced !== undefined && !holdsNoMore(journal.replaced, first, true),
    );
    await workspace.moveEntries(workspace.dataDir, workspace.previous);
    await workspace.deletePrevious(proof);
    await stage();
    await workspace.readyToInstall();
    journal = await workspace.writeJournal({ phase: "installing" });
  }
  if (journal.phase === "installing") await workspace.moveEntries(workspace.staged, workspace.dataDir);
  await workspace.writeJournal({ phase: "swapped" });
  await workspace.liftGuard();
}
