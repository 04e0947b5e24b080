import { expect, test } from "vitest";
import { Refusal } from "../../../shared/errors.ts";
import type { TaskStatus } from "../../../workers/platform/platform.ts";
import { runTask, type TaskPlan } from "../../../workers/runtime/run-task.ts";

/** Whether the step is told that it has nothing to clean up. Its clean-up task would be refused in the same way. */
async function isForgotten(status: TaskStatus, retry?: { count: number }) {
  const start = () => Promise.reject(new Refusal("VolumeNotShared", "No."));
  const run = {
    services: { platform: { tasks: { status: async () => status, start } } },
    progress: { step: "stage", retry },
    object: { metadata: { name: "a", uid: "b" } },
    patchMetadata: async () => {},
  } as unknown as Parameters<typeof runTask>[0];
  let forgotten = false;
  const outcome = await runTask(run, {
    action: "stageRestore",
    doing: "",
    prepare: async () => ({}) as TaskPlan<"stageRestore">,
    neverStarted: async () => {
      forgotten = true;
    },
  }).catch((error) => error);
  expect(outcome.reason).toBe("VolumeNotShared");
  return forgotten;
}

test("a task that is refused its volume leaves nothing to clean up, unless an earlier one ran", async () => {
  const failed = { state: "failed", reason: "VolumeNotShared", message: "No.", lasting: true } as const;
  for (const status of [{ state: "missing" } as const, { ...failed, neverRan: true }])
    expect([await isForgotten(status), await isForgotten(status, { count: 1 })]).toEqual([true, false]);
  expect(await isForgotten(failed)).toBe(false);
});
