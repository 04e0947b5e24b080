import { findCondition } from "../../shared/kube/conditions.ts";
import { DRIVE } from "../../shared/resources/annotations.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { pgUpgradeKind, type Upgrade } from "../../shared/resources/operations/upgrade.ts";
import { CLUSTER, describeReadings, withHippo } from "./hippo.ts";
import { compare, type Progress, type Stage } from "./stage.ts";

const UPGRADE = "hippo-to-18";

export async function playUpgrade(stage: Stage): Promise<void> {
  const rows = await withHippo(stage, describeReadings);

  stage.say(`Upgrading ${CLUSTER} from PostgreSQL 14 to 18`);
  await stage.annotate(postgresClusterKind, CLUSTER, { "postgres-operator.crunchydata.com/allow-upgrade": UPGRADE });
  const spec = { postgresClusterName: CLUSTER, fromPostgresVersion: 14, toPostgresVersion: 18 };
  await stage.create(pgUpgradeKind, UPGRADE, spec, { [DRIVE]: "true" });
  await stage.follow(pgUpgradeKind, UPGRADE, upgradeProgress);

  const found = await withHippo(stage, async (hippo) => {
    const [{ server_version }] = (await hippo.query("SHOW server_version")).rows;
    return `${await describeReadings(hippo)}, on PostgreSQL ${Number.parseInt(server_version, 10)}`;
  });
  compare(stage, found, `${rows}, on PostgreSQL 18`);
}

function upgradeProgress({ status }: Upgrade): Progress {
  const succeeded = findCondition(status?.conditions, "Succeeded");
  if (succeeded) return { text: succeeded.message, end: succeeded.status === "True" ? "succeeded" : "failed" };
  return { text: findCondition(status?.conditions, "Progressing")?.message ?? "" };
}
