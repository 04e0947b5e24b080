import { afterAll, afterEach, beforeAll, expect, it, vi } from "vitest";
import { Refusal } from "../../../shared/errors.ts";
import { pxcRestoreKind } from "../../../shared/resources/operations/restore.ts";
import { runTask } from "../../../workers/runtime/run-task.ts";
import { CONTINUE, fail, wait } from "../../../workers/runtime/step.ts";
import { type Sandbox, startSandbox } from "../../support/sandbox.ts";
import { until } from "../../support/until.ts";
import { scriptedOperation, step } from "./scripted-operation.ts";

let box: Sandbox;
beforeAll(async () => {
  box = await startSandbox();
});
afterEach(() => void vi.useRealTimers());
afterAll(() => box.stop());

const request = { action: "copy", doing: "Copying.", retries: 0, prepare: async () => ({ member: 0, input: {} }) };
const task = step("task", (run) => runTask(run, request as never));

async function scripted(name: string, lists: Parameters<typeof scriptedOperation>[1]) {
  const { run, started, taskStates } = scriptedOperation(box, lists);
  await box.create(pxcRestoreKind, name, {});
  let ended = 0;
  /** Waits for the next task, ends it so, and gives the status that follows. */
  async function endTask(reason?: string) {
    await until(async () => expect((await run(name)) && started).toHaveLength(ended + 1));
    const refused = { state: "failed", reason: reason ?? "", message: `${reason}.`, lasting: true } as const;
    taskStates.set(started[ended++].name, reason ? refused : { state: "succeeded", result: null });
    return run(name);
  }
  return { run: () => run(name), endTask };
}

it.each(["CredentialsRefused", "AccessDenied"])("a task that ends with %s is followed by one more", async (reason) => {
  const rotated = await scripted(`rotated-${reason.toLowerCase()}`, { steps: [task] });
  expect((await rotated.endTask(reason)).comments).toBe(`Retrying after a fault: ${reason}.`);
  expect((await rotated.endTask()).state).toBe("Succeeded");

  const wrong = await scripted(`wrong-${reason.toLowerCase()}`, { steps: [task] });
  await wrong.endTask(reason);
  expect(await wrong.endTask(reason)).toEqual({ state: "Failed", comments: `${reason}.` });
});

it.each([
  ["CredentialsRefused", 1, { state: "Succeeded" }],
  ["AccessDenied", 1, { state: "Succeeded" }],
  ["AccessDenied", 2, { state: "Failed", comments: "Refused." }],
  ["BucketMissing", 1, { state: "Failed", comments: "Refused." }],
])("a step that meets %s %i times ends as %j", async (reason, times, status) => {
  let left = times;
  const refused = step("claim", async () => {
    if (left-- > 0) throw new Refusal(reason, "Refused.");
    return CONTINUE;
  });
  const { run } = await scripted(`step-${reason.toLowerCase()}-${times}`, { steps: [refused] });
  expect(await run()).toEqual(status);
});

it("a full disk fails an operation, but its rollback waits for room", async () => {
  const forward = await scripted("forward", { steps: [task] });
  expect((await forward.endTask("NoSpace")).state).toBe("Failed");

  const back = await scripted("back", { steps: [step("swap", async () => fail("Bad", "It failed."))], undo: [task] });
  for (const _ of [1, 2]) expect((await back.endTask("NoSpace")).comments).toMatch(/Retrying after a fault: NoSpace/);
  expect(await back.endTask()).toEqual({ state: "Failed", comments: "It failed." });
});

it("a worker whose clock is wrong neither cuts a step short nor puts a retry off", async () => {
  const setClock = (aheadMs: number) => vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + aheadMs });
  const waiting = await scripted("waiting", { steps: [step("wait", async () => wait("Waiting", "Not yet."))] });
  await waiting.run();
  setClock(610_000);
  expect((await waiting.run()).state).toBe("wait");

  const retried = await scripted("retried", { steps: [task] });
  await retried.endTask("AccessDenied");
  vi.useRealTimers();
  expect((await retried.endTask()).state).toBe("Succeeded");
});
