import { onTestFinished, test } from "vitest";
import { undoRandomAccidents } from "./random-accident.ts";
import { startUndoRig } from "./rig.ts";

const SEEDS = Number(process.env.REFLOAT_TEST_SEEDS ?? 100);

test.each(["mysql", "mariadb"] as const)(
  "on %s, an undo of a random accident gives the model's rows and conflicts, and can be taken back",
  { timeout: 3_000_000 },
  async (engine) => {
    const rig = await startUndoRig(engine);
    onTestFinished(() => rig.stop());
    await undoRandomAccidents(rig, 1, SEEDS);
  },
);
