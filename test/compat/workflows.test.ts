import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { poll } from "../../infra/stack/poll.ts";
import { isSafetyBackup } from "../../shared/database/operations/safety-backups.ts";
import { findCondition } from "../../shared/kube/conditions.ts";
import { manifestKey } from "../../shared/repository/manifest.ts";
import { ALLOW_UPGRADE, DRIVE } from "../../shared/resources/annotations.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { backupKind, pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { drillKind } from "../../shared/resources/operations/drill.ts";
import { pgUpgradeKind } from "../../shared/resources/operations/upgrade.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { type Ledger, openLedger } from "../support/ledger.ts";
import { archivingTo, keysOf, operationsOn } from "../support/operations.ts";
import { story } from "../support/story.ts";
import { startWorld, type World } from "../support/world.ts";
import { CRUNCHY_REQUIRES, UPSTREAM_SETS, useCrds } from "./crd-sets.ts";

describe.each(UPSTREAM_SETS)("under upstream's %s", (set) => {
  useCrds(set);
  let world: World;
  let ledger: Ledger;
  let operations: ReturnType<typeof operationsOn>;
  const scheduled = () => world.kube.list(pxcBackupKind, { namespace: world.namespace });
  let backupName: string;

  beforeAll(async () => {
    world = await startWorld();
    await world.createMysql("db", archivingTo("s3"));
    operations = operationsOn(world, "db");
    ledger = await openLedger(() => world.mysql("db"));
    await ledger.add();
  });

  afterAll(async () => {
    await ledger?.stop();
    await world?.stop();
  });

  const step = story("a scheduled backup is proved, restored and deleted");

  step("a schedule takes a backup, and the cluster says that it is protected", async () => {
    const setSchedule = (schedule: object[] | null) =>
      world.patch(pxcClusterKind, "db", { spec: { backup: { schedule } } });
    await setSchedule([{ name: "often", schedule: "@every 5s", storageName: "azure", keep: 5 }]);
    backupName = (await poll("a tick", async () => (await scheduled())[0])).metadata.name;
    await setSchedule([{ name: "often", schedule: "@yearly", storageName: "azure", keep: 5 }]);

    await operations.backupEnded(backupName);
    await world.waitFor(pxcClusterKind, "db", ({ status }) =>
      status?.conditions?.some(({ type, status }) => type === "Protected" && status === "True"),
    );
  });

  step("it passes a drill, and restores to a transaction", async () => {
    await ledger.add();
    const drop = await ledger.markStatement("DROP TABLE shop.orders");
    await world.create(drillKind, "verify", { backupName, mode: "Verify" });
    await world.waitFor(drillKind, "verify", ({ status }) => status?.state === "Succeeded");

    await operations.restore({ backupName, pitr: { type: "transaction", gtid: drop.gtid } });

    await ledger.expectRewoundTo(drop.entries);
    expect(await ledger.sql("SELECT COUNT(*) FROM shop.orders")).toEqual([[2]]);
  });

  step("a failure shows its cause in the fields that are left", async () => {
    const { status } = await operations.backupEnded(await operations.startBackup("nowhere"), "Failed");
    expect(status?.progress).toBeUndefined();
    expect(findCondition(status?.conditions, "Complete")?.message).toContain('Storage "nowhere" was not found');
    expect(await operations.refused({ backupName: "none" })).toContain('Backup "none" was not found');
  });

  step("a deleted backup's data goes with the safety backup that shares it", async () => {
    const folder = `${(await world.get(pxcBackupKind, backupName)).status?.destination?.split("/").at(-1)}/`;
    expect(await keysOf(world.stores.azure, folder)).not.toEqual([]);
    const [safety] = await poll("the safety backup", async () => {
      const found = (await world.kube.list(backupKind, { namespace: world.namespace })).filter(isSafetyBackup);
      return found.every(({ status }) => status?.state === "Succeeded") && found.length > 0 && found;
    });
    const remove = async (kind, name: string) => {
      await world.kube.delete(kind, world.id(name));
      await poll("the backup to go", async () => !(await world.kube.get(kind, world.id(name))));
    };

    await remove(pxcBackupKind, backupName);
    expect(await keysOf(world.stores.azure, manifestKey(folder.slice(0, -1)))).toEqual([]);
    await world.create(drillKind, "verify-safety", { backupName: safety.metadata.name, mode: "Verify" });
    await world.waitFor(drillKind, "verify-safety", ({ status }) => status?.state === "Succeeded");

    await remove(backupKind, safety.metadata.name);
    expect(await keysOf(world.stores.azure, folder)).toEqual([]);
  });

  test("a PGUpgrade keeps the rows, and records the version", async () => {
    await world.createPostgres("hippo", CRUNCHY_REQUIRES);
    await (await world.postgres("hippo")).query("CREATE TABLE notes AS SELECT 'kept' AS note");
    const targetRef = { kind: postgresClusterKind.kind, name: "hippo" };
    await world.create(backupPolicyKind, "hippo", { targetRef, storage: world.storages.s3 });
    const spec = { postgresClusterName: "hippo", fromPostgresVersion: 14, toPostgresVersion: 15 };
    await world.patch(postgresClusterKind, "hippo", { metadata: { annotations: { [ALLOW_UPGRADE]: "up" } } });
    await world.create(pgUpgradeKind, "up", spec, { annotations: { [DRIVE]: "true" } });

    const { status } = await world.waitFor(pgUpgradeKind, "up", ({ status }) =>
      findCondition(status?.conditions, "Succeeded"),
    );

    expect(findCondition(status?.conditions, "Succeeded")).toMatchObject({ status: "True" });
    expect((await world.get(postgresClusterKind, "hippo")).status?.postgresVersion).toBe(15);
    const { rows } = await (await world.postgres("hippo")).query(
      "SELECT note, current_setting('server_version_num')::int / 10000 AS major FROM notes",
    );
    expect(rows).toEqual([{ note: "kept", major: 15 }]);
  });
});
