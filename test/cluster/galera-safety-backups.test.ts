import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect } from "vitest";
import { namedDatabase } from "../../shared/database/kinds.ts";
import { listBackups } from "../../shared/database/operations/backups.ts";
import { safetyOf, undoingBackup } from "../../shared/database/operations/safety-backups.ts";
import { FIRST_MEMBER_ONLY } from "../../shared/resources/annotations.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { rows } from "../support/ledger.ts";
import { story } from "../support/story.ts";
import { clusterOperations } from "./support/cluster-operations.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";

let world: ClusterWorld;
let operations: ReturnType<typeof clusterOperations>;
let backupName: string;

const sql = async (member: number, text: string) => rows(await world.connect("db", member), text);
const cluster = async () => (await world.kube.get(pxcClusterKind, world.id("db"))) ?? expect.unreachable();
const volume = (member: number) => world.volumeFolder(`datadir-db-pxc-${member}`);
const backups = () => listBackups(world.kube, namedDatabase(world.id("db")));
const undo = async () =>
  operations.restore({ backupName: undoingBackup(await cluster(), await backups()).metadata.name });

async function setPaused(pause: boolean) {
  await world.kube.patch(pxcClusterKind, world.id("db"), { spec: { pause } });
  if (pause) await world.waitFor("the pause", async () => (await cluster()).status?.state === "paused");
  else await world.galeraReady("db");
}

async function expectOnEveryMember(ids: number[]) {
  await world.galeraReady("db");
  for (const member of [0, 1, 2]) expect((await sql(member, "SELECT id FROM shop.orders")).flat()).toEqual(ids);
}

beforeAll(async () => {
  world = await startClusterWorld();
  await world.createGalera("db");
  operations = clusterOperations(world, "db");
  await sql(
    0,
    "CREATE DATABASE shop; CREATE TABLE shop.orders (id INT PRIMARY KEY); INSERT INTO shop.orders VALUES (1)",
  );
  backupName = (await operations.backUp("s3")).name;
});
afterAll(() => world?.stop());

const step = story("a restore keeps the data of members that hold more than the first");

step("an undo brings back the commit that member 0 had missed", async () => {
  const early = mkdtempSync(join(tmpdir(), "refloat-test-"));
  const inFirst = async (script: string) => execa(script, { shell: true, cwd: await volume(0) });
  await setPaused(true);
  await inFirst(`cp -a * ${early}`);
  await setPaused(false);
  await sql(2, "INSERT INTO shop.orders VALUES (2)");
  await setPaused(true);
  await inFirst(`rm -r * && cp -a ${early}/* . && rm -r ${early}`);

  await operations.restore({ backupName });
  await expectOnEveryMember([1]);
  await undo();
  await expectOnEveryMember([1, 2]);
});

step("a member whose data cannot be saved keeps it, until a later restore has saved it", async () => {
  await sql(2, "CREATE DATABASE later");
  await setPaused(true);
  const work = join(await volume(2), ".refloat");
  rmSync(work, { recursive: true, force: true });
  writeFileSync(work, "not a folder");

  expect(await operations.restore({ backupName })).toMatch(/member 2 has no safety backup.*member 0 serves alone/s);
  expect((await cluster()).metadata.annotations).toHaveProperty([FIRST_MEMBER_ONLY]);
  expect(existsSync(join(await volume(2), "later"))).toBe(true);

  rmSync(work);
  await sql(0, "INSERT INTO shop.orders VALUES (3)");
  const before = (await backups()).map(({ metadata }) => metadata.name);
  await operations.restore({ backupName });
  await expectOnEveryMember([1]);
  const saved = (await backups()).filter(({ metadata }) => !before.includes(metadata.name));
  await undo();
  await expectOnEveryMember([1, 3]);
  await operations.restore({ backupName: saved.find((one) => safetyOf(one)?.member === 2)?.metadata.name });
  await expectOnEveryMember([1, 2]);
  expect(await sql(0, "SHOW DATABASES LIKE 'later'")).toEqual([["later"]]);
});
