import { afterAll, beforeAll } from "vitest";
import { keepsTheContract } from "../support/contract.ts";
import { archivingTo } from "../support/operations.ts";
import { shellIn } from "../support/shell.ts";
import { startWorld, type World } from "../support/world.ts";

let world: World;

beforeAll(async () => {
  world = await startWorld();
  await world.createMysql("db", archivingTo("s3"));
});

afterAll(() => world?.stop());

keepsTheContract("MySQL as a PerconaXtraDBCluster on the local platform", () => ({
  ...{ target: "pxc/db", name: "db", namespace: world.namespace },
  shell: shellIn(world.home, world.env),
  storageUrl: `s3://${world.bucket}`,
  connect: (name) => world.mysql(name),
}));
