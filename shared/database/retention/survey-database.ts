import type { KubeClient } from "../../kube/kube-client.ts";
import type { BackupPolicy } from "../../resources/policy/backup-policy.ts";
import type { Database } from "../database.ts";
import { isBackedUp } from "../kinds.ts";
import { type Survey, type SurveyOptions, surveyBackups } from "./survey-backups.ts";
import { surveySnapshots } from "./survey-snapshots.ts";

/** A database's backups and its log, if it has those, and the snapshots of its upgrades. */
export async function surveyDatabase(
  kube: KubeClient,
  database: Database,
  policy: BackupPolicy | undefined,
  options: SurveyOptions,
): Promise<Survey> {
  if (database.family === "mysql") return surveyBackups(kube, database, options);
  const upgrades = await surveySnapshots(kube, database, policy, options);
  if (!isBackedUp(database)) return upgrades;
  const survey = await surveyBackups(kube, database, options);
  return {
    ...survey,
    decision: { ...survey.decision, snapshots: upgrades.decision.snapshots },
    problems: [...survey.problems, ...upgrades.problems],
  };
}
