import type { KubeObject } from "../kube/kube-client.ts";
import { END, readProgress } from "../resources/operations/progress.ts";
import type { StepView } from "./views.ts";

/** For the steps whose names do not read well by themselves. */
const TITLES = new Map([
  ["check", "Check the request"],
  ["await-database", "Wait for the database"],
  ["claim-destination", "Claim the destination"],
  ["copy", "Copy the data"],
  ["claim", "Wait for other operations"],
  ["find-primary", "Find the primary"],
  ["guard", "Keep the pods from starting"],
  ["await-successor", "Find the database's volume"],
  ["guard-again", "Keep the pod from starting"],
  ["lift-guards", "Let the replicas start"],
  ["await-answer", "Wait for its first answer"],
  ["rebuild-replicas", "Rebuild the replicas"],
  ["attach-replicas", "Start replication"],
  ["guard-former", "Keep scaled-away pods from starting"],
  ["stage", "Download and replay"],
  ["await-rollout", "Wait for a halted roll-out"],
  ["stop", "Stop the database"],
  ["drain", "Archive the last transactions"],
  ["save-others", "Store what only other members hold"],
  ["return-others", "Give the other members their data back"],
  ["set-aside", "Move the old data aside"],
  ["safety-first", "Store the safety backup"],
  ["withdraw-safety", "Delete the unused safety backup"],
  ["keep", "Keep the old data"],
  ["await-room", "Store the other members' old data"],
  ["await-safety", "Store the safety backup"],
  ["store-old-data", "Store and verify the replaced data"],
  ["drop-old-data", "Free its room on the volume"],
  ["swap", "Swap the data"],
  ["start", "Start the database"],
  ["finish", "Record the timeline"],
  ["rejoin", "Let the other members rejoin"],
  ["tables", "Restore and copy the tables"],
  ["tidy-tables", "Drop the working database"],
  ["plan-undo", "Compare the rows with the database"],
  ["undo", "Reverse the rows"],
  ["tidy-undo", "Drop the journal"],
  ["preview", "Build the read-only copy"],
  ["serve", "Serve its client"],
  ["drill", "Try the backup"],
  ["mark", "Record the result on the backup"],
  ["release", "Release the database"],
  ["await-permission", "Wait for permission"],
  ["snapshot", "Store a snapshot"],
  ["ship-wal", "Store the last WAL"],
  ["upgrade", "Run pg_upgrade"],
  ["follow", "Upgrade a copy, and compare it"],
  ["hold", "Wait for approval"],
  ["fence", "Catch up, and fence the clients out"],
  ["resume-pgbouncer", "Resume PgBouncer"],
  ["swap-in-snapshot", "Put the snapshot in place"],
  ["leave-volume", "Clean up after a deleted cluster"],
  ["refresh", "Update extensions and statistics"],
  ["release-wal", "Release the WAL"],
  ["tidy", "Tidy the volume"],
]);

/** The steps that have ended, the one that runs, and those that are sure to follow if it succeeds. */
export function stepViews(operation: KubeObject): StepView[] {
  const progress = readProgress(operation);
  if (!progress) return [];
  const { past = [], step, since, ahead = [] } = progress;
  return [
    ...past.map((ended) => ({ ...view(ended.step, ended.failed ? "failed" : "done"), seconds: ended.seconds })),
    ...(step === END ? [] : [{ ...view(step, "running"), since }]),
    ...ahead.map((name) => view(name, "pending")),
  ];
}

function view(name: string, state: StepView["state"]): StepView {
  const title = TITLES.get(name) ?? name.charAt(0).toUpperCase() + name.slice(1).replaceAll("-", " ");
  return { name, title, state };
}
