import { checkSecrets } from "../../../../shared/database/lookup.ts";
import { KEEP_STOPPED, OPERATION } from "../../../../shared/resources/annotations.ts";
import { hasEnded } from "../../../../shared/resources/operations/operation-kinds.ts";
import { previewKind } from "../../../../shared/resources/operations/preview.ts";
import { runTask } from "../../../runtime/run-task.ts";
import { CONTINUE, fail, type Outcome, wait } from "../../../runtime/step.ts";
import {
  changeDatabase,
  findDatabase,
  isKeptStopped,
  plannedHost,
  requireDatabase,
  untilStopped,
} from "../database.ts";
import {
  hasReached,
  LONG_DEADLINE_SECONDS,
  SHORT_DEADLINE_SECONDS,
  type UpgradeRun,
  type UpgradeStep,
} from "../notes.ts";
import { shipWal, snapshotBase } from "../steps/snapshot.ts";
import { asNow, onVolume } from "../task-plan.ts";
import { driveFollower, noteFollowing, onlineOptions } from "./follower.ts";

const HOLD_RECHECK_MS = 2000;
const NEAR_RECHECK_MS = 100;
/** While the database is down, and waits for this worker. */
const DOWN_RECHECK_MS = 20;

const PREVIEWS_END_SECONDS = 120;

export const followLive: UpgradeStep = {
  name: "follow",
  state: "Copying",
  deadlineSeconds: LONG_DEADLINE_SECONDS,
  followsProgress: true,
  cancellable: true,
  async run(run) {
    await run.note({ reached: "copy" });
    return driveFollower(run, async (report) => {
      await noteFollowing(run, report);
      return report?.comparison && CONTINUE;
    });
  },
};

/** The one field that is read after the upgrade has begun, since setting it to false is the approval. */
export const holdSwap: UpgradeStep = {
  name: "hold",
  state: "Following",
  deadlineSeconds: Number.POSITIVE_INFINITY,
  cancellable: true,
  skip: ({ object }) => !object.spec?.online?.hold,
  foreseen: true,
  run: (run) =>
    driveFollower(run, async (report, message) => {
      if (!run.object.spec?.online?.hold) return untilPreviewsEnd(run);
      await run.note({ approvedAt: undefined });
      await noteFollowing(run, report, report?.comparison && true);
      if (!report?.comparison) return undefined;
      const { name } = run.noted("plan").cluster;
      return wait(
        "Held",
        `${message} It waits for approval: \`refloat upgrade ${name} --approve\`, or --cancel.`,
        HOLD_RECHECK_MS,
      );
    }),
};

/** A preview's pod has the volume, and could keep the new server's pod from getting it. */
async function untilPreviewsEnd(run: UpgradeRun): Promise<Outcome> {
  const { namespace, name } = run.object.metadata;
  await run.note({
    following: { ...run.notes.following, held: undefined },
    approvedAt: run.notes.approvedAt ?? run.now,
  });
  const previews = await run.services.kube.list(previewKind, { namespace });
  const open = previews.find((preview) => preview.spec?.upgradeName === name && !hasEnded(preview));
  const isLate = run.now - run.noted("approvedAt") > PREVIEWS_END_SECONDS * 1000;
  return open && !isLate
    ? wait("ClosingPreviews", `Waiting for Preview ${open.metadata.name} to close.`, 1000)
    : CONTINUE;
}

/** It comes after the hold, since its slot keeps all WAL until the stop. */
export const snapshotWhileFollowing: UpgradeStep = {
  ...snapshotBase,
  async run(run) {
    const following = await driveFollower(run, async () => CONTINUE);
    return following.next === "fail" ? following : snapshotBase.run(run);
  },
};

/** It can be cancelled to its end: a task that is stopped takes its fence along. */
export const fenceClients: UpgradeStep = {
  name: "fence",
  state: "Swapping",
  deadlineSeconds: LONG_DEADLINE_SECONDS,
  followsProgress: true,
  cancellable: true,
  run: (run) =>
    driveFollower(run, async (report, message) => {
      if (report?.stage === "fenced") return CONTINUE;
      if (report?.stage === "closing") return wait("Fence", message, DOWN_RECHECK_MS);
      const allowed = await runTask(run, {
        action: "postgres-allow-swap",
        doing: message,
        prepare: () => onVolume(run, { wasHeld: run.notes.approvedAt !== undefined }),
      });
      if (allowed.next === "fail" || (allowed.next === "wait" && allowed.reason !== "Fence")) return allowed;
      return wait("Fence", message, report?.stage === "following" ? NEAR_RECHECK_MS : undefined);
    }),
};

/** The task sees the old server stop, and swaps. */
export const stopForSwap: UpgradeStep = {
  name: "stop",
  state: "Stopping",
  deadlineSeconds: SHORT_DEADLINE_SECONDS,
  async run(run) {
    await run.note({ reached: "upgrade" });
    let database = await requireDatabase(run);
    if (!database.paused || !isKeptStopped(run, database)) {
      const annotations = { [OPERATION]: run.reference, [KEEP_STOPPED]: run.reference };
      database = await changeDatabase(run, database, { annotations, shutdown: true });
    }
    const stopping = wait("Stopping", `Waiting for ${database.metadata.name} to stop.`, DOWN_RECHECK_MS);
    // Another attempt would need the old server.
    const swapped = await driveFollower(run, async () => stopping, 0);
    if (swapped.next !== "continue") return swapped;
    if ((await untilStopped(run, database)).next !== "continue") return stopping;
    const primary = run.noted("plan").pods?.primary;
    if (primary && database.startupInstance !== primary)
      return fail(
        "ClusterChanged",
        `The primary moved from ${primary} to ${database.startupInstance} during the swap.`,
      );
    await plannedHost(run).pods?.forgetHistory?.(database);
    return CONTINUE;
  },
};

/** It runs however the upgrade has ended, since a task that was killed may have left PgBouncer paused. */
export const resumePgBouncer: UpgradeStep = {
  name: "resume-pgbouncer",
  state: "Finishing",
  deadlineSeconds: SHORT_DEADLINE_SECONDS,
  skip: (run) => !run.notes.plan?.logical?.pgbouncer || !hasReached(run, "snapshot"),
  async run(run) {
    const pgbouncer = onlineOptions(run)?.pgbouncer;
    if (!pgbouncer || !(await findDatabase(run))) return CONTINUE;
    const outcome = await runTask(run, {
      action: "postgres-resume-pgbouncer",
      doing: "Resuming PgBouncer.",
      retries: 8,
      async prepare() {
        await checkSecrets(run.services.kube, run.object.metadata.namespace, pgbouncer);
        return onVolume(run, { pgbouncer });
      },
    });
    if (outcome.next !== "fail") return outcome;
    return fail(
      "PgBouncerPaused",
      `PgBouncer may still be paused: run RESUME on its admin console. ${outcome.message}`,
    );
  },
};

/** The old folder stays as it was at the stop, so this costs no downtime. */
export const shipWalAfterwards: UpgradeStep = { ...shipWal, skip: ({ progress }) => progress.failure !== undefined };

export const dropPublications: UpgradeStep = {
  name: "drop-publications",
  state: "Tidying",
  deadlineSeconds: SHORT_DEADLINE_SECONDS,
  skip: (run) => !run.progress.failure || !hasReached(run, "copy") || run.notes.wayBack === "refused",
  async run(run) {
    if (!(await findDatabase(run))) return CONTINUE;
    return runTask(run, {
      action: "postgres-withdraw",
      doing: "Dropping the upgrade's publications.",
      prepare: () => asNow(run),
    });
  },
};
