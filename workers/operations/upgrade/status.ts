import { formatTime } from "../../../shared/format.ts";
import { type Condition, withCondition } from "../../../shared/kube/conditions.ts";
import { blocks, readRehearsal } from "../../../shared/resources/operations/rehearsal.ts";
import type { PgUpgradeStatus } from "../../../shared/resources/operations/upgrade.ts";
import { inWords } from "../../agent/protocol/findings.ts";
import type { Standing } from "../../runtime/operation.ts";
import { plannedHost } from "./database.ts";
import { HOLD_REASONS } from "./gate/holds.ts";
import { hasReached, type UpgradeRun } from "./notes.ts";
import { keepsOldFolder } from "./steps/finish.ts";
import { snapshotUrl } from "./steps/snapshot.ts";

type Stated = Pick<Condition, "type" | "status" | "reason" | "message">;

/** The most that Crunchy's CRD lets a condition's message hold. */
const LONGEST_MESSAGE = 32_768;

export function upgradeStatus(run: UpgradeRun, standing: Standing): PgUpgradeStatus {
  const observedGeneration = run.object.metadata.generation;
  let conditions = run.object.status?.conditions;
  for (const condition of conditionsOf(run, standing)) {
    const message = condition.message.slice(0, LONGEST_MESSAGE);
    conditions = withCondition(conditions, { ...condition, message, observedGeneration });
  }
  const { following } = run.notes;
  const isFollowing = standing.phase === "working" && !run.progress.failure && !hasReached(run, "stop");
  return {
    observedGeneration,
    conditions,
    online: isFollowing ? following : following?.comparison && { comparison: following.comparison },
  };
}

function conditionsOf(run: UpgradeRun, standing: Standing): Stated[] {
  if (standing.phase === "working") {
    const { state, reason, message } = standing;
    if (HOLD_REASONS.some((hold) => hold === reason))
      return [{ type: "Progressing", status: "False", reason, message }];
    return [{ type: "Progressing", status: "True", reason: "PGUpgradeProgressing", message: `${state}: ${message}` }];
  }
  const dryRun = run.notes.plan?.dryRun;
  const ended = (progressing: string, status: Stated["status"], reason: string, message: string): Stated[] => [
    { type: "Progressing", status: "False", reason: progressing, message },
    { type: "Succeeded", status, reason, message },
  ];
  if (standing.phase === "succeeded") {
    return dryRun
      ? ended("DryRunCompleted", "True", "DryRunPassed", summary(run))
      : ended("PGUpgradeCompleted", "True", "PGUpgradeSucceeded", summary(run));
  }
  const permitAgain = run.notes.plan?.permitted ? ", and permit it again" : "";
  const message = [
    standing.message,
    ...warnings(run),
    ...(dryRun ? downtime(run) : []),
    aftermath(run),
    ...snapshotSentence(run),
    ...(run.notes.wayBack === "refused"
      ? []
      : [`To try again, delete and create this ${run.object.kind}${permitAgain}.`]),
  ].join(" ");
  return dryRun && readRehearsal(run.object)?.findings.some(blocks)
    ? ended("DryRunCompleted", "False", "DryRunBlocked", message)
    : ended("PGUpgradeFailed", "False", "PGUpgradeFailed", message);
}

export function summary(run: UpgradeRun): string {
  const { cluster, from, to, online, driven, dryRun, undoes, pods } = run.noted("plan");
  if (dryRun) {
    const verdict = undoes
      ? `The snapshot of ${undoes} restores, so ${cluster.name} can go back to ${sourceTime(run)}.`
      : `Nothing blocks the upgrade of ${cluster.name} from PostgreSQL ${from} to ${to}.`;
    return [verdict, ...warnings(run), ...downtime(run), aftermath(run)].join(" ");
  }
  const { words } = plannedHost(run);
  const todo = [
    ...(driven ? [] : [`set its ${words.versionFields} to ${to}`]),
    ...(online ? [] : [words.start]),
    ...(run.notes.refreshed || undoes ? [] : ["update its extensions", "run ANALYZE"]),
    ...(online && !keepsOldFolder(run)
      ? []
      : [`delete pg${from} from ${pods ? "the offline folder on " : ""}its volume once it has served`]),
  ];
  return [
    undoes
      ? `Took ${cluster.name} from PostgreSQL ${from} to ${to} as it was at ${sourceTime(run)}, with ${run.noted("tally")}.`
      : `Upgraded ${cluster.name} from PostgreSQL ${from} to ${to}, with ${run.noted("tally")} as before.`,
    ...snapshotSentence(run),
    ...warnings(run),
    ...(todo.length > 0 ? [`Left to you: ${todo.join(", ")}.`] : []),
    ...(pods && !online ? ["Keep this object until then: its replicas' old data goes after that."] : []),
    ...(run.progress.warning ? [run.progress.warning] : []),
  ].join(" ");
}

/** What state a failure has left the database in. */
function aftermath(run: UpgradeRun): string {
  if (run.notes.leftAt) return `Its volume is left at PostgreSQL ${run.notes.leftAt}.`;
  if (!hasReached(run, "stop")) return "The database was not changed.";
  const { from, to, online, pods } = run.noted("plan");
  const { wayBack, recovered } = run.notes;
  if (wayBack === "refused") {
    const stays = `PostgreSQL ${to} had already committed changes that going back would lose, so the database stays on ${to}.`;
    if (plannedHost(run).managesReplicas || !pods?.replicas.length) return stays;
    return `${stays} Its replicas keep their PostgreSQL ${from} data and cannot start: copy them anew once the primary serves.`;
  }
  if (!wayBack && hasReached(run, "upgrade")) {
    return `Going back to PostgreSQL ${from} did not finish. No data was deleted from the volume; keep the cluster shut down until it is mended.`;
  }
  const source = wayBack === "snapshot" ? "the snapshot" : "its own files";
  const serving = recovered ? ", and is serving" : ", but does not answer";
  return `The database is back on PostgreSQL ${from}, from ${source}${online ? serving : ""}.`;
}

function snapshotSentence(run: UpgradeRun): string[] {
  if (!run.notes.snapshotWhole) return [];
  const which = run.notes.plan?.undoes ? "The snapshot of the later data" : "The snapshot";
  return [`${which} is in ${snapshotUrl(run)}.`];
}

function warnings({ object }: UpgradeRun): string[] {
  const found = readRehearsal(object)?.findings.filter((finding) => !blocks(finding)) ?? [];
  return found.map((finding) => `Warning: ${inWords([finding])}`);
}

function downtime({ object }: UpgradeRun): string[] {
  const seconds = readRehearsal(object)?.downtimeSeconds;
  return seconds === undefined ? [] : [`Expect about ${seconds} s of downtime.`];
}

function sourceTime(run: UpgradeRun): string {
  return formatTime(new Date(run.noted("sourceTime")));
}
