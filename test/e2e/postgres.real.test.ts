import { afterAll, beforeAll } from "vitest";
import { restoresEveryTarget } from "../support/postgres-targets.ts";
import { startWorld, type World } from "../support/world.ts";

let world: World;

beforeAll(async () => {
  world = await startWorld();
});

afterAll(() => world?.stop());

restoresEveryTarget(18, "s3", () => world);
