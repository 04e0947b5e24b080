import { listBackups } from "../../../shared/database/operations/backups.ts";
import { isSafetyBackup } from "../../../shared/database/operations/safety-backups.ts";
import type { Backup } from "../../../shared/resources/operations/backup.ts";
import { readProgress } from "../../../shared/resources/operations/progress.ts";
import { byCreation } from "../../runtime/database-lease.ts";
import { CONTINUE, wait } from "../../runtime/step.ts";
import { type BackupStep, notedDatabase } from "./notes.ts";

const BEFORE_ITS_TURN = ["check", "await-turn"];

/** Serves `allowParallel: false`: a database's backups then run one at a time, oldest first. */
export const awaitTurn: BackupStep = {
  name: "await-turn",
  state: "Starting",
  deadlineSeconds: 48 * 3600,
  cancellable: true,
  skip: ({ notes }) => !notes.serial,
  foreseen: true,
  async run(run) {
    const { object, services } = run;
    const backups = await listBackups(services.kube, notedDatabase(run));
    const ahead = backups.find((other) => other.metadata.uid !== object.metadata.uid && isAhead(other, object));
    if (!ahead) return CONTINUE;
    const message = `Waiting for ${ahead.kind} ${ahead.metadata.name}, since the cluster's spec.backup.allowParallel is false.`;
    return wait("WaitingForBackup", message, 1000);
  },
};

function isAhead(other: Backup, own: Backup): boolean {
  const state = other.status?.state;
  if (state === "Succeeded" || state === "Failed" || isSafetyBackup(other)) return false;
  const step = readProgress(other)?.step;
  // A backup without progress is another operator's, or not yet served. It blocks this one only while it is Running.
  if (!step) return state === "Running";
  return !BEFORE_ITS_TURN.includes(step) || byCreation(other, own) < 0;
}
