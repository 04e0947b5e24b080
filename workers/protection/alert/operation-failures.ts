import type { DatabaseRef } from "../../../shared/database/kinds.ts";
import { listRestores } from "../../../shared/database/operations/restores.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import { naming } from "../../../shared/resources/operations/database-fields.ts";
import { hasEnded } from "../../../shared/resources/operations/operation-kinds.ts";
import { isDryRun } from "../../../shared/resources/operations/rehearsal.ts";
import { UPGRADE_KINDS } from "../../../shared/resources/operations/upgrade.ts";
import type { BackupPolicy } from "../../../shared/resources/policy/backup-policy.ts";
import type { Problem } from "../../../shared/resources/policy/protection.ts";
import { type Ending, endingOf, lastingFailure } from "../status/failures.ts";
import type { Subject } from "../subject.ts";

/** A failed restore or upgrade is worth an alert, although the database is as well protected as before. */
export async function operationFailures(
  kube: KubeClient,
  policy: BackupPolicy,
  { ref, hasBackups, database }: Pick<Subject, "ref" | "hasBackups" | "database">,
  firing: readonly Problem[],
): Promise<Problem[]> {
  const failures = (type: Problem["type"], endings: Ending[]): Problem[] =>
    lastingFailure(
      { type },
      endings.filter(({ at }) => at >= Date.parse(policy.metadata.creationTimestamp)),
      firing,
    );
  const isUpgraded = !hasBackups || database?.family === "postgres";
  return [
    ...(hasBackups ? failures("RestoreFailed", await restoreEndings(kube, ref)) : []),
    ...(isUpgraded ? failures("UpgradeFailed", await upgradeEndings(kube, ref)) : []),
  ];
}

async function restoreEndings(kube: KubeClient, database: DatabaseRef): Promise<Ending[]> {
  return (await listRestores(kube, database))
    .filter(hasEnded)
    .flatMap((restore) =>
      endingOf(restore, restore.status?.state === "Failed" ? (restore.status.comments ?? "") : undefined),
    );
}

async function upgradeEndings(kube: KubeClient, { namespace, name }: DatabaseRef): Promise<Ending[]> {
  const upgrades = (
    await Promise.all(UPGRADE_KINDS.map((kind) => kube.list(kind, naming({ namespace, name }, "postgres"))))
  ).flat();
  return upgrades.flatMap((upgrade) => {
    const end = findCondition(upgrade.status?.conditions, "Succeeded");
    if (!end || upgrade.spec?.postgresClusterName !== name || isDryRun(upgrade)) return [];
    return endingOf(upgrade, end.status === "True" ? undefined : end.message);
  });
}
