import { noSafetyReplay } from "../../../shared/database/operations/safety-backups.ts";
import { formatBytes } from "../../../shared/format.ts";
import { lastRange } from "../../../shared/recovery/route.ts";
import { segmentsUpTo } from "../../../shared/recovery/survey-route.ts";
import { openBackup } from "../../../shared/repository/open-backup.ts";
import type { StoredBackup } from "../../../shared/repository/stored-backup.ts";
import type { EngineContext } from "../engines/engine.ts";
import type { AgentContext } from "../protocol/protocol.ts";
import { withTaskStore } from "../task-store.ts";
import { openKeptFiles } from "./old-data.ts";
import { blameOutage } from "./other-sites.ts";
import type { Checked, CopySource, Purpose, Replay, RestoreInput } from "./request.ts";
import { withPlan } from "./with-plan.ts";

/** Room for the private server's redo log and temporary files, and for the serving database to go on writing. */
export const HEADROOM_BYTES = 200 * 1024 * 1024;

/** How much a compressed log is taken to grow a database. */
const LOG_GROWTH = 4;

export async function withChecked<T>(
  input: CopySource & Pick<Purpose, "replicated">,
  context: EngineContext,
  use: (checked: Checked) => Promise<T>,
): Promise<T> {
  const { backup: place } = input;
  const admit = await context.engine.admission(context, input);
  if ("keptBy" in place) return use({ backup: await openKeptFiles(place.keptBy, context, admit) });
  return withTaskStore(place.storage, context, async (store) => {
    const backup = await openBackup(store, place.folder, admit);
    if (backup.facts.safety && input.pitr) throw noSafetyReplay(store.url(place.folder));
    return withPlan(input, backup.facts, context, (replay) => use({ backup, replay }));
  }).catch(blameOutage(context));
}

/** Whether more may be archived where the replay ends. */
export function isOpen({ route, collected }: Replay, { archiveOff }: Pick<RestoreInput, "archiveOff">): boolean {
  return !lastRange(route).timeline.head?.rewritten && (!collected || !archiveOff);
}

/** About the room that building the copy takes. With `apart`, its tablespaces go to volumes of their own. */
export function neededBytes({ backup, replay }: Checked, { apart = false } = {}): number {
  const segments = replay ? segmentsUpTo(replay.route, replay.target) : [];
  return (
    (backup.rawBytes ?? backup.storedBytes) -
    Number(apart ? (backup.facts.settings.tablespace_bytes ?? 0) : 0) +
    LOG_GROWTH * segments.reduce((sum, { size }) => sum + size, 0) +
    HEADROOM_BYTES
  );
}

export function progressOf(doing: string, { rawBytes }: StoredBackup, context: AgentContext): (done: number) => void {
  const total = rawBytes === undefined ? "so far" : `of ${formatBytes(rawBytes)}`;
  return (done) => context.report({ message: `${doing}: ${formatBytes(done)} ${total}.` });
}
