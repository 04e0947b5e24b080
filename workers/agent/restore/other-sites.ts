import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, Refusal } from "../../../shared/errors.ts";
import { formatTime } from "../../../shared/format.ts";
import { lastRange } from "../../../shared/recovery/route.ts";
import { endOf } from "../../../shared/recovery/timeline.ts";
import { SegmentGone } from "../../../shared/repository/segment.ts";
import { TIMELINES_FOLDER } from "../../../shared/repository/timeline.ts";
import { SiteLost } from "../../../shared/storage/across-sites.ts";
import type { ObjectStore, Storage } from "../../../shared/storage/object-store.ts";
import { withStore } from "../../../shared/storage/open-store.ts";
import { isLack } from "../../../shared/storage/site-log.ts";
import { storageUrl } from "../../../shared/storage/storage-from-spec.ts";
import type { AgentContext } from "../protocol/protocol.ts";
import { withTaskStore } from "../task-store.ts";
import type { Replay, RestoreInput } from "./request.ts";
import type { LiveEnd } from "./workspace.ts";

const PAUSE_MS = 2000;

/** For a `catch`. What only a site that is down could give is not lost, so it must not count against the backup. */
export function blameOutage({ sites }: AgentContext): (error: unknown) => never {
  return (error) => {
    const outage = sites?.outage;
    if (!outage || !isLack(error)) throw sites?.withMirrorsDown(error) ?? error;
    const message = `${sites.remarks().join(" ")} Without it: ${error.message}`;
    // After a passing fault the task runs again, and may find that site back.
    throw outage.error instanceof Refusal ? new Refusal("SiteDown", message) : new Error(message);
  };
}

/** Writes to an archive, and begins again in a mirror if the first site goes down midway. */
export function writeArchive<T>(
  storage: Storage,
  context: AgentContext,
  write: (store: ObjectStore) => Promise<T>,
): Promise<T> {
  const attempt = (): Promise<T> => withTaskStore(storage, context, write);
  return attempt().catch((error) =>
    error instanceof SiteLost || error instanceof SegmentGone ? attempt() : Promise.reject(error),
  );
}

/** A restore without room keeps the database down until its safety backup is stored, and no mirror takes that. */
export async function awaitSafetyStorage(
  { backup, ownArchive, safetyUrl }: RestoreInput,
  { readSecret, report, signal }: AgentContext,
): Promise<void> {
  // The task has the keys of these two only.
  const known = ["storage" in backup ? backup.storage : undefined, ownArchive];
  const storage = known.find((one) => one && storageUrl(one) === safetyUrl);
  if (!storage || storage.type === "filesystem") return;
  const why = `The volume has no room to stage, so the present data must first be stored in ${safetyUrl}`;
  const alone = { ...storage, spares: undefined, lock: undefined, versions: undefined };
  for (; ; await sleep(PAUSE_MS, undefined, { signal })) {
    try {
      await withStore(alone, readSecret, { impatient: true }, (store) => store.folders(`${TIMELINES_FOLDER}/`));
      return;
    } catch (error) {
      if (error instanceof Refusal) throw new Refusal("SiteDown", `${why}: ${error.message} Or enlarge the volume.`);
      const meanwhile = "The database keeps serving until that answers. Or cancel, and enlarge the volume.";
      report({ message: `${why}. ${meanwhile} ${messageOf(error)}` });
    }
  }
}

/** For a replay to the end of history that no running server vouches for, and that could read only mirrors. */
export function mayEndEarly(replay: Replay, end: LiveEnd | undefined, { sites }: AgentContext): string | undefined {
  if (!sites?.outage || !end || end.position) return undefined;
  const until = formatTime(new Date(endOf(lastRange(replay.route).timeline)));
  return `This data ends where the mirror's archive does, at ${until}. ${sites.outage.title} may hold later commits.`;
}
