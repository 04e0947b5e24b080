import { afterAll, beforeAll, test } from "vitest";
import { startWorld, type World } from "../../../../support/world.ts";
import { upgradeThreeDatabases } from "./three-databases.ts";

let world: World;
beforeAll(async () => {
  world = await startWorld();
});
afterAll(() => world.stop());

test("goes from 14 to 18 online, with every write to three databases", async () => {
  await upgradeThreeDatabases(world, 14);
});
