import { Refusal } from "../../../shared/errors.ts";
import { formatTime } from "../../../shared/format.ts";
import { lastRange } from "../../../shared/recovery/route.ts";
import { endOf } from "../../../shared/recovery/timeline.ts";
import type { AgentContext } from "../protocol/protocol.ts";
import type { Replay } from "./request.ts";
import type { LiveEnd } from "./workspace.ts";

/** What a mirror that lags, or lacks something, looks like. */
const LACKS = /^(Manifest|Part|Segment)(Missing|Damaged)$|^(TargetPastArchive|BinlogGapDetected|BinlogsNotFound)$/;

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

/** For a replay to the end of history that no running server vouches for, and that could read only mirrors. */
export function mayEndEarly(replay: Replay, end: LiveEnd | undefined, { sites }: AgentContext): string | undefined {
  if (!sites?.outage || !end || end.position) return undefined;
  const until = formatTime(new Date(endOf(lastRange(replay.route).timeline)));
  return `This data ends where the mirror's archive does, at ${until}. ${sites.outage.title} may hold later commits.`;
}
