import { onTestFinished, test } from "vitest";
import { undoRandomAccidents } from "./random-accident.ts";
import { startUndoRig } from "./rig.ts";

test("an undo of a random accident gives the model's rows and conflicts, for every type of column", async () => {
  const rig = await startUndoRig("mysql");
  onTestFinished(() => rig.stop());
  await undoRandomAccidents(rig, 1001, 4);
});
