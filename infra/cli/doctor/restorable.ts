import type { Database } from "../../../shared/database/database.ts";
import { listRecords } from "../../../shared/database/history/load-history.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import { readingOnce } from "../../../shared/kube/read-once.ts";
import { secretKind } from "../../../shared/resources/core.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import { checkCache } from "../../../workers/protection/archive/prove-coverage.ts";
import { surveyArchive } from "../../../workers/protection/archive/survey.ts";
import { type Finding, failed, ok, skipped, warning } from "./check.ts";

/** The check that a worker makes for `Protected`, made now, and with the user's own rights. */
export async function tryRestorable(client: KubeClient, cluster: Database): Promise<Finding> {
  const kube = readingOnce(client, [secretKind, backupPolicyKind]);
  // A right that the user lacks must not pass for a storage that is away.
  await kube.get(secretKind, { namespace: cluster.metadata.namespace, name: cluster.passwords.root?.secretName ?? "" });
  const survey = await surveyArchive(kube, await listRecords(kube, cluster, "live"), checkCache());
  const { lastBackup, damaged = [], blocked, unchecked, archive } = survey?.coverage ?? {};
  const fault = blocked ?? damaged[0];
  const why = fault && `Backup ${fault.name} would not restore: ${fault.message}`;
  if (why && (blocked || !lastBackup)) return failed(why);
  if (!lastBackup) return skipped("No good backup leads to its data.");
  if (unchecked)
    return unchecked.reason === "StorageUnreachable" ? failed(unchecked.message) : skipped(unchecked.message);
  if (archive && archive.status !== "True")
    return (archive.reason === "NotArchived" ? warning : failed)(archive.message);
  const whole = `Backup ${lastBackup.name} is whole in its storage${archive ? ", and its archive follows without a gap" : ""}.`;
  return why ? warning(`${why} ${whole}`) : ok(whole);
}
