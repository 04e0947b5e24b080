import { rmSync } from "node:fs";
import { afterAll, beforeAll, expect } from "vitest";
import { secretKind } from "../../shared/resources/core.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { deploymentKind } from "../../shared/resources/workloads.ts";
import { type Ledger, openLedger } from "../support/ledger.ts";
import { story } from "../support/story.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";
import { connectPod, createMysqlSet } from "./support/mysql-sets.ts";
import { userShell } from "./support/user-shell.ts";

let world: ClusterWorld;
let shell: Awaited<ReturnType<typeof userShell>>;
let ledger: Ledger;

beforeAll(async () => {
  [world, shell] = [await startClusterWorld(), await userShell()];
  await createMysqlSet(world, "db", { server: "mariadb", layout: "official", logging: true });
});

afterAll(async () => {
  await world?.stop();
  rmSync(shell.home, { recursive: true });
});

const refloat = (line: string) => shell.json(`refloat ${line} -n ${world.namespace}`);
const deployment = () => world.kube.get(deploymentKind, world.id("db-sts-refloat-mirror"));
const setMirrors = (mirrors: object[] | null) =>
  world.kube.patch(backupPolicyKind, world.id("db"), { spec: { mirrors } });

const step = story("MariaDB in a StatefulSet is restored from its mirror");

step("a Deployment beside the archiver's fills the mirror", async () => {
  ledger = await openLedger(() => connectPod(world, "db-0", "db"));
  await shell.ok(
    `refloat protect statefulset/db -n ${world.namespace} --storage s3://${world.namespace} --secret s3-credentials`,
  );
  await setMirrors([{ name: "far", storage: world.storages.azure }]);
  await ledger.add();
  await world.waitFor("the mirror to catch up", async () => {
    const [far] = (await world.kube.get(backupPolicyKind, world.id("db")))?.status?.protection?.mirrors ?? [];
    return far?.lastBackup && far.lastCommitAt && !far.behindSince;
  });
  expect(await deployment()).toBeDefined();
  expect(await world.kube.get(deploymentKind, world.id("db-sts-pitr"))).toBeDefined();
});

step("the restore's pods start without the first site's Secret, and lose no commit", async () => {
  await world.kube.delete(secretKind, world.id("s3-credentials"));
  await ledger.add();
  expect((await refloat("restore db --to latest --yes")).message).toContain("mirror far");
  await ledger.expectEveryCommit();
});

step("the Deployment goes with the last mirror", async () => {
  await setMirrors(null);
  await world.waitFor("the Deployment to go", async () => !(await deployment()));
});
