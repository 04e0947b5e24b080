import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import { pointSchema } from "../../../../../shared/repository/manifest-schema.ts";
import { syncTree } from "../../../files/durable-files.ts";
import { isOpen, withChecked } from "../../../restore/checked.ts";
import { download } from "../../../restore/download.ts";
import { serverAtEnd } from "../../../restore/live-end.ts";
import type { Checked, Purpose, Replay, RestoreInput } from "../../../restore/request.ts";
import type { StagedCopy } from "../../../restore/workspace.ts";
import type { EngineContext } from "../../engine.ts";
import { cloneEngine } from "../copy/clone.ts";
import { engineFor } from "../copy/engines.ts";
import { TemporaryTableLost } from "../replay/exact-replay.ts";
import { findInstallation } from "../server/installation.ts";
import { recoverFiles } from "./recover-files.ts";
import { endAsText, rollForward } from "./roll-forward.ts";
import { copyServerFiles, type MysqlWorkspace } from "./workspace.ts";

/** Downloads, verifies, prepares and replays into the staging folder. */
export async function buildCopy(
  workspace: MysqlWorkspace,
  input: Purpose,
  checked: Checked,
  context: EngineContext,
): Promise<StagedCopy> {
  const { backup, replay } = checked;
  const { facts } = backup;
  const engine = facts.safety ? cloneEngine : engineFor(await findInstallation());
  const fromLive = await download(
    workspace,
    backup,
    input,
    { extract: (bytes, signal) => engine.extract(workspace.staged, bytes, signal) },
    context,
  );
  await engine.prepare?.(workspace.staged, context.signal);

  const start = {
    timeline: facts.timeline,
    position: facts.safety ? await recoverFiles(workspace.staged, facts, context) : GtidSet.parse(facts.position),
    omitted: GtidSet.EMPTY,
    skipped: GtidSet.EMPTY,
  };
  const settings = { ...facts.settings, ...replay?.settings };
  const landing = await rollForward(workspace, { start, settings, purpose: input, replay, backup }, context);
  await copyServerFiles(workspace.serverFiles, workspace.staged);
  await syncTree(workspace.staged);
  return {
    ...endAsText(landing),
    remarks: landing.remarks,
    settings: landing.settings,
    fromLive,
    server: serverAtEnd(facts, replay),
    base: pointSchema.parse(facts),
    open: replay && isOpen(replay, input),
  };
}

export async function rollOn(
  workspace: MysqlWorkspace,
  copy: StagedCopy,
  input: RestoreInput,
  replay: Replay,
  context: EngineContext,
): Promise<StagedCopy> {
  const start = {
    timeline: copy.timeline,
    position: GtidSet.parse(copy.position),
    omitted: GtidSet.parse(copy.omitted),
    skipped: GtidSet.parse(copy.skipped),
  };
  try {
    const landing = await rollForward(workspace, { start, settings: copy.settings, purpose: input, replay }, context);
    await syncTree(workspace.staged);
    return { ...copy, ...endAsText(landing), remarks: landing.remarks };
  } catch (error) {
    if (!(error instanceof TemporaryTableLost)) throw error;
    context.report({ message: "A session's temporary table outlived the last replay, so the copy is built again." });
    return withChecked(input, context, (checked) => buildCopy(workspace, input, checked, context));
  }
}
