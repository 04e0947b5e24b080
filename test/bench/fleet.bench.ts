import { expect, onTestFinished, test } from "vitest";
import { PROTECTION } from "../../shared/resources/annotations.ts";
import { backupKind } from "../../shared/resources/operations/backup.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { mapAll } from "../../shared/storage/map-in-order.ts";
import { createAccount } from "../support/accounts.ts";
import { apiClient } from "../support/api-client.ts";
import { until } from "../support/until.ts";
import { startWorld } from "../support/world.ts";
import { figure, publish } from "./figures.ts";

const DATABASES = 1000;
const CALLS = 15;

test("the API with 1,000 databases and a backup of each", async () => {
  const world = await startWorld();
  onTestFinished(() => world.stop());
  await world.stopWorker();
  const at = new Date().toISOString();
  const schedules = [{ name: "daily", action: "Backup", schedule: "@daily", nextRun: at }];
  const protection = {
    status: "True",
    reason: "Protected",
    message: "Restorable.",
    lastBackup: { kind: "Backup", name: "b", at },
    schedules,
  };
  const names = Array.from({ length: DATABASES }, (_, n) => `db-${n}`);
  await mapAll(names, { limit: 8 }, async (name) => {
    await world.create(
      pxcClusterKind,
      name,
      { backup: { storages: world.storages } },
      { annotations: { [PROTECTION]: JSON.stringify(protection) } },
    );
    await world.create(backupKind, name, { pxcCluster: name, storageName: "s3" });
  });
  const account = await createAccount(world, "viewer");
  await account.grant([{ apiGroups: ["*"], resources: ["*"], verbs: ["list"] }]);
  const api = apiClient(world.url, account.token);
  await until(async () => expect((await api.get("/backups")).total).toBe(DATABASES));

  async function medianMs(path: string) {
    const times = [];
    for (let call = 0; call < CALLS; call++) {
      const began = performance.now();
      expect((await api.get(path)).total).toBe(DATABASES);
      times.push(performance.now() - began);
    }
    return times.sort((a, b) => a - b)[Math.floor(CALLS / 2)] ?? Number.NaN;
  }
  publish([
    figure("API, all of 1,000 databases", await medianMs(`/databases?limit=${DATABASES}`), "ms"),
    figure("API, a page of 1,000 operations", await medianMs("/operations"), "ms"),
  ]);
});
