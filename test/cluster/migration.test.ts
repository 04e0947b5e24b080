import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect } from "vitest";
import { currentBuild } from "../../infra/bootstrap/build.mjs";
import { isSafetyBackup } from "../../shared/database/operations/safety-backups.ts";
import { eventKind, secretKind } from "../../shared/resources/core.ts";
import { backupKind, pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { serviceKind, statefulSetKind } from "../../shared/resources/workloads.ts";
import { type Ledger, openLedger, rows } from "../support/ledger.ts";
import { archivingTo } from "../support/operations.ts";
import { filesOf } from "../support/percona-layout.ts";
import { shellIn } from "../support/shell.ts";
import { story } from "../support/story.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";
import { galeraSpec, HAPROXY } from "./support/galera-spec.ts";
import { kubeconfigOf } from "./support/node/layout.ts";
import { startPerconaStandIn } from "./support/percona-stand-in.ts";
import { connectThrough } from "./support/proxy-writer.ts";
import { node } from "./support/test-node.ts";

const NAME = "cluster1";
const claimKind = { apiVersion: "v1", kind: "PersistentVolumeClaim", plural: "persistentvolumeclaims" };
const guide = readFileSync("docs/migration.md", "utf8");
const [SELFTEST, TRY, SWITCH_OVER, SWITCH_BACK, EXPORT, ...untested] = [...guide.matchAll(/```sh\n(.*?)```/gs)].map(
  ([, text]) => `set -e\n${text}`,
);
const home = mkdtempSync(join(tmpdir(), "refloat-user-"));

let world: ClusterWorld;
let operator: Awaited<ReturnType<typeof startPerconaStandIn>>;
let shell: ReturnType<typeof shellIn>;
let ledger: Ledger;

async function run(lines: string) {
  const { code, stdout, stderr } = await shell.run(lines);
  if (code !== 0) await world.waitFor(`this to succeed:\n${lines}\n${stdout}${stderr}`, () => false, 0);
}

async function kept() {
  const lists = [claimKind, secretKind, serviceKind].map((kind) =>
    world.kube.list(kind, { namespace: world.namespace }),
  );
  return (await Promise.all(lists))
    .flat()
    .flatMap(({ metadata }) => (metadata.name.includes(NAME) ? [metadata.uid] : []));
}

beforeAll(async () => {
  world = await startClusterWorld();
  const overrides = { ...archivingTo("s3"), unsafeFlags: { pxcSize: true }, pxc: { size: 2 }, haproxy: HAPROXY };
  operator = await startPerconaStandIn(world, NAME, galeraSpec(NAME, world.storages, overrides));
  mkdirSync(join(home, "bin"));
  symlinkSync(join(await currentBuild(), "refloat.mjs"), join(home, "bin", "refloat"));
  const KUBECONFIG = join(home, "kubeconfig");
  writeFileSync(KUBECONFIG, readFileSync(kubeconfigOf(node.dir)));
  const PATH = [join(home, "bin"), ...node.binDirs, process.env.PATH].join(delimiter);
  shell = shellIn(home, { KUBECONFIG, PATH });
  await run(`kubectl config set-context --current --namespace=${world.namespace}`);
  await world.galeraReady(NAME);
  ledger = await openLedger(() => world.connect(NAME, 0));
  await ledger.add();
});

afterAll(async () => {
  await operator?.stop();
  await world?.stop();
  rmSync(home, { recursive: true });
});

const step = story("Refloat works beside Percona's operator, takes over and hands back");

step("the guide starts with a selftest, which passes beside the operator", () => run(SELFTEST));

step(
  "beside the operator, Refloat's kinds back up and restore its cluster, and only spec.pause is written",
  async () => {
    const theirs = await world.kube.create(pxcBackupKind, {
      metadata: world.id("theirs"),
      spec: { pxcCluster: NAME, storageName: "s3" },
    });
    const { uid } = (await world.kube.get(statefulSetKind, world.id(`${NAME}-pxc`)))?.metadata ?? {};
    await run(TRY);
    await ledger.add();
    const drop = await ledger.markStatement("DROP TABLE shop.orders");
    await world.waitFor("the drop to be archived", async () =>
      (await shell.run(`refloat find ${NAME}`)).stdout.includes("DROP TABLE"),
    );

    await run(`refloat restore ${NAME} --before ${drop.gtid} --yes`);

    await ledger.expectRewoundTo(drop.entries);
    const [rows] = await (await world.connect(NAME, 1)).query("SELECT COUNT(*) AS count FROM shop.orders");
    expect(rows).toEqual([{ count: 2 }]);
    expect(await world.kube.get(pxcBackupKind, theirs.metadata)).toEqual(theirs);
    const cluster = await world.kube.get(pxcClusterKind, world.id(NAME));
    expect(cluster?.metadata).toMatchObject({ generation: 3 });
    expect([cluster?.metadata.annotations, cluster?.metadata.finalizers]).toEqual([undefined, undefined]);
    const statefulSet = await world.kube.get(statefulSetKind, world.id(`${NAME}-pxc`));
    expect([statefulSet?.metadata.uid, statefulSet?.metadata.annotations]).toEqual([uid, undefined]);
    const left = (await world.kube.list(eventKind, { namespace: world.namespace })).filter(
      ({ reason }) => reason === "LeftToPercona",
    );
    expect(left.map(({ involvedObject }) => involvedObject.name).sort()).toEqual([NAME, "theirs"]);
    await world.kube.delete(pxcBackupKind, theirs.metadata);
  },
);

step("beside the operator, what only another member holds is stored before its state transfer", async () => {
  const hasLater = async () => (await rows(await world.connect(NAME, 1), "SHOW DATABASES LIKE 'later'")).length > 0;
  const inVolume = async (member: number, script: string) =>
    execa(script, { shell: true, cwd: await world.volumeFolder(`datadir-${NAME}-pxc-${member}`) });
  const setPaused = (pause: boolean) =>
    run(`kubectl patch pxc ${NAME} --type=merge -p '{"spec":{"pause":${pause}}}'
      kubectl wait pxc ${NAME} --for=jsonpath='{.status.state}'=${pause ? "paused" : "ready"} --timeout=5m`);
  const [{ metadata }] = (await world.kube.list(backupKind, { namespace: world.namespace })).filter(
    (backup) => !isSafetyBackup(backup),
  );
  const restore = `refloat restore ${NAME} --backup ${metadata.name} --yes`;
  await setPaused(true);
  await inVolume(0, `mkdir ${home}/early && cp -a * ${home}/early`);
  await setPaused(false);
  await rows(await world.connect(NAME, 1), "CREATE DATABASE later");
  await setPaused(true);
  await inVolume(0, `rm -r * && cp -a ${home}/early/* .`);

  await inVolume(1, "rm -rf .refloat && touch .refloat");
  const refused = await shell.run(restore);
  expect(refused.stdout + refused.stderr).toMatch(/would erase the data of member 1.*has its old data/s);
  await inVolume(1, "test -d later && rm .refloat");

  await run(restore);
  expect(await hasLater()).toBe(false);
  await run(`refloat restore ${NAME} --undo --yes`);
  expect(await hasLater()).toBe(true);
  await ledger.expectEveryCommit();
  await run(`refloat backup ${NAME}`);
});

step("the guide switches over and back with every commit, on the same claims, Secrets and Services", async () => {
  const before = await kept();
  const madeBy = async () =>
    (await world.kube.get(statefulSetKind, world.id(`${NAME}-pxc`)))?.metadata.annotations ? "Refloat" : "Percona";
  await ledger.add();

  await run(SWITCH_OVER);
  expect(await madeBy()).toBe("Refloat");
  const client = await world.waitFor("the proxy's Service", () => connectThrough(world, NAME, `${NAME}-haproxy`));
  expect((await client.query("SELECT COUNT(*) AS count FROM shop.orders"))[0]).toEqual([{ count: 2 }]);
  await client.end();
  await ledger.add();
  await ledger.expectEveryCommit();

  await run(SWITCH_BACK);
  expect(await madeBy()).toBe("Percona");
  await ledger.add();
  await ledger.expectEveryCommit();
  expect(await kept()).toEqual(expect.arrayContaining(before));

  await run(EXPORT);
  expect(Object.keys(filesOf(readFileSync(join(home, "cluster1.xbstream")))).join()).toContain("shop/orders.frm");
  expect(untested).toEqual([]);
});
