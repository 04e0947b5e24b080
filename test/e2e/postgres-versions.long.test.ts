import { afterAll, beforeAll } from "vitest";
import { withMoreVersions } from "../support/more-postgres.ts";
import { restoresEveryTarget } from "../support/postgres-targets.ts";
import { startWorld, type World } from "../support/world.ts";

let world: World;

beforeAll(async () => {
  world = await startWorld({ REFLOAT_POSTGRES_BIN: await withMoreVersions(["13.23", "16.14", "17.10"]) });
}, 900_000);

afterAll(() => world?.stop());

for (const version of [13, 14, 15, 16, 17]) restoresEveryTarget(version, version % 2 ? "s3" : "azure", () => world);
