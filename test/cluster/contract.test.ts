import { rmSync } from "node:fs";
import { afterEach, beforeEach, describe } from "vitest";
import { keepsTheContract } from "../support/contract.ts";
import { archivingTo } from "../support/operations.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";
import { connectPod, createMysqlSet, type SetShape } from "./support/mysql-sets.ts";
import { userShell } from "./support/user-shell.ts";

let world: ClusterWorld;
let shell: Awaited<ReturnType<typeof userShell>>;

beforeEach(async () => {
  [world, shell] = [await startClusterWorld(), await userShell()];
});

afterEach(async () => {
  await world?.stop();
  rmSync(shell.home, { recursive: true });
});

const SETS: [string, SetShape, string][] = [
  ["MySQL 8.4 as the official image lays it out", { server: "8.4", layout: "official" }, "s3"],
  ["MySQL 8.0 as Bitnami lays it out", { server: "8.0", layout: "bitnami" }, "azure"],
  ["MariaDB as the official image lays it out", { server: "mariadb", layout: "official" }, "s3"],
];

describe.each(SETS)("a StatefulSet", (title, shape, storage) => {
  beforeEach(() => createMysqlSet(world, "db", { ...shape, logging: true }).then(() => {}));
  keepsTheContract(title, () => ({
    ...{ target: "statefulset/db", name: "db", namespace: world.namespace, shell },
    storageUrl: `${storage}://${world.namespace}/shop`,
    connect: (name) => connectPod(world, `${name}-0`, name),
  }));
});

describe("a PerconaXtraDBCluster", () => {
  beforeEach(() =>
    world.createGalera("db", { ...archivingTo("s3"), unsafeFlags: { pxcSize: true }, pxc: { size: 1 } }).then(() => {}),
  );
  keepsTheContract("MariaDB with Galera", () => ({
    ...{ target: "pxc/db", name: "db", namespace: world.namespace, shell },
    storageUrl: `s3://${world.namespace}`,
    connect: (name) => world.connect(name, 0),
  }));
});
