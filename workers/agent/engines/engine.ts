import type { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import type { DatabaseIdentity } from "../../../shared/repository/manifest-schema.ts";
import type { BackupFacts } from "../../../shared/repository/stored-backup.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";
import type { AgentContext } from "../protocol/protocol.ts";
import type { Checked, CopySource, Purpose, Replay, RestoreInput } from "../restore/request.ts";
import type { LiveEnd, StagedCopy, Workspace } from "../restore/workspace.ts";
import type { Access, LiveArchive } from "./access.ts";

/** What differs between MySQL's family and PostgreSQL when a copy is built and swapped in. */
export interface Engine {
  workspace(owner: string, context: AgentContext): Workspace;
  /** Gives the check that refuses a backup which the task's programs cannot open. */
  admission(context: AgentContext, purpose: Pick<Purpose, "replicated">): Promise<(facts: BackupFacts) => void>;
  /** Downloads, verifies, prepares and replays into the staging folder. */
  buildCopy(workspace: Workspace, purpose: Purpose, checked: Checked, context: EngineContext): Promise<StagedCopy>;
  /** Replays more into a copy that is `open`. */
  rollOn(
    workspace: Workspace,
    copy: StagedCopy,
    input: RestoreInput,
    replay: Replay,
    context: EngineContext,
  ): Promise<StagedCopy>;
  /** Makes an `unfinished` copy ready to serve. */
  finishCopy?(workspace: Workspace, copy: StagedCopy, purpose: Purpose, context: EngineContext): Promise<StagedCopy>;
  /** Reads and checks what a replay would, for a caller that throws it away. */
  readLog(replay: Replay): AsyncIterable<unknown>;
  /** How a person starts a server on a restored folder. */
  startCommand(dir: string, facts: BackupFacts, settings: Record<string, string>): string[];
  /** Those of a copy's settings that its files cannot be opened without. */
  fileSettings(settings: Record<string, string>): Record<string, string>;
  /** Restores into scratch space, and runs a server there on which its one account can only read. */
  withReadOnlyCopy(
    source: CopySource,
    ends: LiveEnd[],
    context: EngineContext,
    use: (
      server: ReadOnlyServer,
      built: { copy: StagedCopy; shortfall?: string; context: EngineContext },
    ) => Promise<void>,
  ): Promise<void>;
  server: RunningServer;
  files: StoppedFiles;
}

export interface ReadOnlyServer {
  /** The path of its Unix socket. */
  socket: string;
  ended: Promise<void>;
  /** Whether it is running a client's statement. */
  isBusy(): Promise<boolean>;
}

export interface RunningServer {
  readEnd(access: Access, context: AgentContext): Promise<LiveEnd>;
  /** The settings that restored files must have been made with. */
  readLayout?(access: Access, context: AgentContext): Promise<Record<string, string>>;
  /** Stores all that it has committed so far, without waiting for its archiver's next upload. */
  catchUp(live: LiveArchive, context: AgentContext): Promise<void>;
}

/** What a stopped member's data folder tells without a server. */
export interface StoppedFiles {
  timeline(dataDir: string, database: DatabaseIdentity): Promise<string | undefined>;
  end(dataDir: string): Promise<GtidSet | undefined>;
  firstBinlogAt?(dataDir: string): Promise<string | undefined>;
  holdsUserData(dataDir: string): Promise<boolean>;
  /** Whether clients have written to a copy since it was built. */
  hasCommits(dataDir: string): Promise<boolean>;
  describe(dataDir: string, database: DatabaseIdentity, settings: Record<string, string>): Promise<DescribedFiles>;
  /** Archives its last transactions, and throws unless all are stored. Returns how far the archive then reaches. */
  drain(
    store: ObjectStore,
    database: DatabaseIdentity,
    dataDir: string,
    options: { stoppedAt?: number; drained?: string },
  ): Promise<LiveEnd>;
}

export type DescribedFiles = Pick<BackupFacts, "engine" | "version" | "position" | "settings">;

export interface EngineContext extends AgentContext {
  engine: Engine;
}
