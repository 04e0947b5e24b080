import { messageOf, Refusal } from "../../../shared/errors.ts";
import { abridged } from "../../../shared/format.ts";
import type { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import { cannotRestore, lastRange } from "../../../shared/recovery/route.ts";
import { isToTheEnd } from "../../../shared/recovery/target.ts";
import { serverOf } from "../../../shared/recovery/timeline.ts";
import type { BackupFacts } from "../../../shared/repository/stored-backup.ts";
import { UNSAFE_PITR } from "../../../shared/resources/annotations.ts";
import { isCertificateRefusal } from "../engines/access.ts";
import type { EngineContext } from "../engines/engine.ts";
import type { Checked, CopySource, Replay, RestoreInput } from "./request.ts";
import type { LiveEnd } from "./workspace.ts";

/** The running databases' positions. They are read before the archive, so a working archive is never behind them. */
export async function readLiveEnds(
  { serving = [], source, pitr }: Pick<RestoreInput, "serving" | "source" | "pitr">,
  context: EngineContext,
): Promise<LiveEnd[]> {
  const ends: LiveEnd[] = [];
  for (const access of source ? [...serving, source] : serving) {
    try {
      ends.push(await context.engine.server.readEnd(access, context));
    } catch (error) {
      // The database's archiver meets the same certificate, so the archive is behind.
      if (isCertificateRefusal(error)) throw error;
      if (access === source && pitr && !pitr.crossGaps) throw unreadSource(error, pitr.target);
      // The restore goes on, since it may be meant to replace a broken database.
      context.report({ message: `Could not read the database's position: ${messageOf(error)}` });
    }
  }
  return ends;
}

export async function archiveNewest(databases: RestoreInput["live"], context: EngineContext): Promise<void> {
  for (const live of databases) {
    // The restore goes on, since it may be meant to replace a broken database. The plan goes by what is archived.
    await context.engine.server
      .catchUp(live, context)
      .catch((error) => context.report({ message: `Could not read the newest transactions: ${messageOf(error)}` }));
  }
}

/** An archive that is turned off gets only what a copy that follows its database needs, and so nothing yet. */
export function archiveForPlan({ live = [] }: CopySource, context: EngineContext): Promise<void> {
  return archiveNewest(
    live.filter(({ off }) => !off),
    context,
  );
}

/** A passing fault stays a plain error, so that the task is tried again. */
function unreadSource(error: unknown, target: Replay["target"]): Error {
  const why = `its database serves, and may have committed more than its archive holds, but cannot be read: ${messageOf(error)}`;
  const mend = `Mend that, or go without its last transactions: give a date or a transaction, or set the annotation ${UNSAFE_PITR}.`;
  const refusal = cannotRestore(target, "ArchiveBehind", `${why.replace(/\.?$/, ".")} ${mend}`);
  return error instanceof Refusal ? refusal : new Error(refusal.message);
}

/** The end that a replay must reach. Undefined if it goes to a point, or along a numbering that a reset has ended. */
export function endToReach({ backup, replay }: Checked, ends: LiveEnd[]): LiveEnd | undefined {
  if (!replay || !isToTheEnd(replay.target) || lastRange(replay.route).timeline.head?.rewritten) return undefined;
  const server = serverAtEnd(backup.facts, replay);
  return ends.find((end) => end.server === server) ?? { server, position: "" };
}

/** The UUID of the server on whose timeline a copy ends. */
export function serverAtEnd({ timeline }: BackupFacts, replay: Replay | undefined): string {
  return replay && replay.route.length > 1 ? serverOf(lastRange(replay.route).timeline) : timeline;
}

/**
 * Refuses a copy that falls short, or where the user accepts that, gives the remark that says by what.
 * `cause` is why the rest could not be archived, if that is known.
 */
export function checkEnd(
  needed: GtidSet,
  reached: GtidSet,
  { target, crossGaps }: Pick<Replay, "target" | "crossGaps">,
  cause?: string,
): string | undefined {
  const missing = needed.minus(reached);
  if (missing.isEmpty) return undefined;
  if (crossGaps)
    return `The database had also committed ${abridged(`${missing}`)}, which the archive lacks and this data is without.`;
  const why = `the database has also committed ${abridged(`${missing}`)}, which the archive lacks${cause ? ` (${cause})` : ""}.`;
  const mend = `Let its archive catch up, and turn that on if it is off. To go without them, give a date or a transaction, or set the annotation ${UNSAFE_PITR}.`;
  throw cannotRestore(target, "ArchiveBehind", `${why} ${mend}`);
}
