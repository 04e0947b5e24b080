import type { FollowReport } from "../../../agent/protocol/protocol.ts";
import type { OnlineOptions } from "../../../agent/protocol/tasks.ts";
import { runTask } from "../../../runtime/run-task.ts";
import type { Outcome } from "../../../runtime/step.ts";
import { continueWith, type UpgradeRun } from "../notes.ts";
import { besideServer } from "../task-plan.ts";

/** How an online upgrade's options are given to a task. Undefined for a plain upgrade. */
export function onlineOptions(run: UpgradeRun): OnlineOptions | undefined {
  const logical = run.notes.plan?.logical;
  if (!logical) return undefined;
  const { pgbouncer, ...limits } = logical;
  if (!pgbouncer) return limits;
  const { secretName, ...address } = pgbouncer;
  const [user, password] = [
    { secretName, secretKey: "user" },
    { secretName, secretKey: "password" },
  ];
  return { ...limits, pgbouncer: { ...address, user, password } };
}

/**
 * Drives the one task that copies, follows and swaps, through several steps. `running` may end the step while the task
 * goes on. The step continues once the task has swapped.
 */
export function driveFollower(
  run: UpgradeRun,
  running: (report: FollowReport | undefined, message: string) => Promise<Outcome | undefined>,
  retries?: number,
): Promise<Outcome> {
  const doing = "Making a copy beside the database.";
  return runTask(run, {
    action: "postgres-upgrade-online",
    prefix: "online",
    doing,
    retries,
    attempts: { retry: run.notes.followerRetry, save: (followerRetry) => run.note({ followerRetry }) },
    async prepare() {
      await run.note({ following: undefined });
      return besideServer(run, { online: onlineOptions(run) as OnlineOptions });
    },
    running: (_, { progress }) => running(progress?.follow, progress?.message ?? doing),
    done: ({ tally, systemId }) => continueWith(run, { tally, systemId }),
  });
}

/** Keeps what status shows of the copy up to date. */
export function noteFollowing(run: UpgradeRun, report: FollowReport | undefined, held?: boolean): Promise<void> {
  return run.note({ following: report && { lagBytes: report.lagBytes, comparison: report.comparison, held } });
}
