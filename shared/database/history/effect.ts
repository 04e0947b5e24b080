import { formatBytes, formatTime } from "../../format.ts";
import { GtidSet } from "../../recovery/gtid-set.ts";
import { type Loss, landingOf, lossOf } from "../../recovery/loss.ts";
import { msOf, serverOf } from "../../recovery/timeline.ts";
import { safetyOf } from "../operations/safety-backups.ts";
import { type LoadedHistory, objectOf } from "./load-history.ts";
import type { Choice, PointPlan, RestoreTarget } from "./point-plan.ts";

type Effect = Pick<PointPlan, "plannedOn" | "leftBehind">;

/** What a restore of the whole database discards. Without `restore`, the backup is another database's. */
export async function effectOn(
  loaded: LoadedHistory,
  restore?: { choice: Choice; target: RestoreTarget },
): Promise<Effect> {
  const { database, history } = loaded;
  const { name } = database.metadata;
  const plannedOn = history.observed ? history.live?.id : undefined;
  const undo = `Any data that it has now is kept as a safety backup. \`refloat restore ${name} --undo\` brings it back.`;
  const target = restore?.target;
  const keepsUp =
    (target?.type === "latest" || target?.type === "skip") && restore?.choice.recovery?.timeline === history.live?.id;
  if (keepsUp && target.type === "latest")
    return { plannedOn, leftBehind: { transactions: 0, message: "Nothing that was logged.", undo } };

  // A failed count must not fail the plan, as when this machine lacks a segment's key.
  const loss = await countLoss(loaded, restore).catch(() => undefined);
  const at = (time: number): string => formatTime(new Date(time));
  if (!loss) {
    const since = target?.type === "date" ? target.at : restore && !restore.choice.recovery && msOf(restore.choice.at);
    const all = since ? `All that was committed after ${at(since)}` : "All that was committed after this point";
    const what = keepsUp ? "The skipped transactions" : restore ? all : `All that ${name} holds`;
    const message = `${what}. They cannot be counted without a working archive.`;
    return { plannedOn, leftBehind: { from: isoIfKnown(since || undefined), message, undo } };
  }
  const { transactions, from, until } = loss;
  const when = from && until ? `, from ${at(from)} to ${at(until)}` : "";
  const archivedUntil = msOf(history.live?.head?.completeUntil);
  const later = keepsUp
    ? ""
    : `, and any ${archivedUntil ? `committed after ${at(archivedUntil)}` : "not yet archived"}`;
  const isWal = database.family === "postgres";
  const amount = isWal
    ? `The commits in ${formatBytes(transactions)} of WAL`
    : `${transactions} transaction${transactions === 1 ? "" : "s"}`;
  const message = `${amount}${when}${later}.`;
  return {
    plannedOn,
    leftBehind: {
      transactions: isWal ? undefined : transactions,
      from: isoIfKnown(from),
      until: isoIfKnown(until),
      message,
      undo,
    },
  };
}

async function countLoss(
  loaded: LoadedHistory,
  restore?: { choice: Choice; target: RestoreTarget },
): Promise<Loss | undefined> {
  const { database, history, archives } = loaded;
  if (!archives || !database.archive.enabled || !history.live?.head) return undefined;
  if (!restore) return lossOf(history, archives);
  const { backup, recovery } = restore.choice;
  if (recovery) return lossOf(history, archives, await landingOf(recovery, archives));
  const replaced = safetyOf(backup)?.point;
  const point = replaced ?? history.backups.find((known) => objectOf(loaded, known) === backup)?.point;
  // A safety backup names only its server's UUID, and is of that server's last timeline.
  const timeline = replaced && history.timelines.findLast((one) => serverOf(one) === replaced.timeline)?.id;
  return lossOf(
    history,
    archives,
    point && { timeline: timeline ?? point.timeline, position: GtidSet.parse(point.position) },
  );
}

function isoIfKnown(time: number | undefined): string | undefined {
  return time ? new Date(time).toISOString() : undefined;
}
