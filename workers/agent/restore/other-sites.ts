import { Refusal } from "../../../shared/errors.ts";
import { formatTime } from "../../../shared/format.ts";
import { lastRange } from "../../../shared/recovery/route.ts";
import { endOf } from "../../../shared/recovery/timeline.ts";
import { SiteLost } from "../../../shared/storage/across-sites.ts";
import type { ObjectStore, Storage } from "../../../shared/storage/object-store.ts";
import type { AgentContext } from "../protocol/protocol.ts";
import { withTaskStore } from "../task-store.ts";
import type { Replay } from "./request.ts";
import type { LiveEnd } from "./workspace.ts";

/** What a mirror that lags, or lacks something, looks like. */
const LACKS =
  /^(Manifest|Part|Segment)(Missing|Damaged)$|^(TargetPastArchive|ArchiveBehind|BinlogGapDetected|BinlogsNotFound)$/;

/** For a `catch`. What only a site that is down could give is not lost, so it must not count against the backup. */
export function blameOutage({ sites }: AgentContext): (error: unknown) => never {
  return (error) => {
    const outage = sites?.outage;
    if (!outage || !(error instanceof Refusal && LACKS.test(error.reason))) throw error;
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
  return attempt().catch((error) => (error instanceof SiteLost ? attempt() : Promise.reject(error)));
}

/** For a replay to the end of history that no running server vouches for, and that could read only mirrors. */
export function mayEndEarly(replay: Replay, end: LiveEnd | undefined, { sites }: AgentContext): string | undefined {
  if (!sites?.outage || !end || end.position) return undefined;
  const until = formatTime(new Date(endOf(lastRange(replay.route).timeline)));
  return `This data ends where the mirror's archive does, at ${until}. ${sites.outage.title} may hold later commits.`;
}
