import { describe, onTestFinished, test } from "vitest";
import { replayCases } from "./cases.ts";
import { skipInMany } from "./random-history.ts";
import { startRig } from "./rig.ts";

describe("MariaDB", () => {
  const rig = replayCases("mariadb");
  test("skipping a random transaction gives what never running it does, or is refused", { timeout: 900_000 }, () =>
    skipInMany(rig(), 1001, 200),
  );
});

test("on MySQL too, in many more histories", { timeout: 900_000 }, async () => {
  const rig = await startRig("mysql");
  onTestFinished(() => rig.stop());
  await skipInMany(rig, 101, 100);
});
