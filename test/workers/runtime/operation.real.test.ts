import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { Refusal } from "../../../shared/errors.ts";
import { CLEANUP_FINALIZER, PROGRESS } from "../../../shared/resources/annotations.ts";
import { namespaceKind } from "../../../shared/resources/core.ts";
import { pxcRestoreKind, type Restore } from "../../../shared/resources/operations/restore.ts";
import { configMapKind } from "../../../shared/resources/workloads.ts";
import type { TaskStatus } from "../../../workers/platform/platform.ts";
import { Run } from "../../../workers/runtime/run.ts";
import { runTask } from "../../../workers/runtime/run-task.ts";
import { CONTINUE, fail, OperationRun, wait } from "../../../workers/runtime/step.ts";
import { warnOfUnservedFields } from "../../../workers/runtime/unserved-fields.ts";
import { type Sandbox, startSandbox } from "../../support/sandbox.ts";
import { until } from "../../support/until.ts";
import { scriptedOperation, step } from "./scripted-operation.ts";

let box: Sandbox;
beforeAll(async () => {
  box = await startSandbox();
});
afterAll(() => box.stop());

const create = (name: string, metadata = {}) => box.create(pxcRestoreKind, name, {}, metadata);
const stored = (name: string) => box.get(pxcRestoreKind, name);
const recordsOf = async (name: string) =>
  (await box.kube.list(configMapKind, { namespace: box.namespace })).filter(({ data }) =>
    data?.operation?.endsWith(`/${name}`),
  );
const waiting = async () => wait("Waiting", "Not yet.", 123);

describe("an operation", () => {
  it("resumes at its step with its notes, writes nothing while it waits, and ends once", async () => {
    let ready = false;
    const { run, trace, events } = scriptedOperation(box, {
      steps: [
        step("first", (it) => it.note({ value: "kept" }).then(() => CONTINUE)),
        step("skipped", undefined, { skip: () => true }),
        step("second", async (it) => (ready ? CONTINUE : wait("Waiting", it.noted("value"), 123))),
      ],
      undo: [step("undo")],
      close: [step("close")],
    });
    await create("plain", { finalizers: ["example.com/theirs"] });
    expect(await run("plain")).toEqual({ state: "second", comments: "kept", recheckMs: 123 });
    const before = await stored("plain");
    expect(before.metadata.finalizers).toEqual(["example.com/theirs", CLEANUP_FINALIZER]);
    await run("plain");
    expect(await stored("plain")).toEqual(before);

    ready = true;
    expect([await run("plain"), await run("plain")]).toEqual([{ state: "Succeeded" }, { state: "Succeeded" }]);
    expect(trace).toEqual(["first", "second", "second", "second", "close"]);
    expect((await stored("plain")).metadata.finalizers).toEqual(["example.com/theirs"]);
    expect(await events("plain")).toEqual(["Normal Waiting", "Normal Succeeded"]);
  });

  it("undoes and closes after a refusal, and stops undoing at an undo step that fails", async () => {
    const { run, trace, events } = scriptedOperation(box, {
      steps: [step("refusing", () => Promise.reject(new Refusal("Bad", "It is bad."))), step("unreached")],
      undo: [step("undo"), step("stuck", async () => fail("Stuck", "No way back.")), step("unsafe")],
      close: [step("close")],
    });
    await create("refused");
    expect(await run("refused")).toEqual({ state: "Failed", comments: "It is bad. No way back." });
    expect(trace).toEqual(["refusing", "undo", "stuck", "close"]);
    expect(await events("refused")).toEqual(["Warning Bad"]);
  });

  it("stays a success when closing fails, and still runs the other closing steps", async () => {
    const close = [step("tidy", async () => fail("Untidy", "Left a file.")), step("release")];
    const { run, trace, events } = scriptedOperation(box, { steps: [step("work")], close });
    await create("untidy");
    expect(await run("untidy")).toEqual({ state: "Succeeded" });
    expect(trace).toEqual(["work", "tidy", "release"]);
    expect(await events("untidy")).toEqual(["Warning Untidy", "Normal Succeeded"]);
  });

  it("shows and retries a passing fault until the step's deadline, then fails with its cause", async () => {
    let deadline = 600;
    const flaky = step("flaky", () => Promise.reject(new Error("socket hang up")), { deadlineSeconds: () => deadline });
    const { run, trace, events } = scriptedOperation(box, { steps: [flaky], undo: [step("undo")] });
    await create("late");
    const comments = "Retrying after a fault: socket hang up";
    expect(await run("late")).toEqual({ state: "flaky", comments, recheckMs: expect.any(Number) });
    deadline = 0;
    expect(await run("late")).toEqual({ state: "Failed", comments: `Gave up after 0 s. ${comments}` });
    expect(trace).toEqual(["flaky", "flaky", "undo"]);
    expect(await events("late")).toEqual(["Warning Retrying", "Warning DeadlineExceeded"]);
  });

  it("gives a step whose deadline follows progress as long as it has news, and no longer", async () => {
    let message = "Downloading: 1 TiB.";
    const slow = step("slow", async () => wait("Staging", message), { deadlineSeconds: 3600, followsProgress: true });
    const { run } = scriptedOperation(box, { steps: [slow] });
    const start = Date.now();
    const clock = vi.spyOn(OperationRun.prototype, "now", "get");
    onTestFinished(() => clock.mockRestore());
    const stateAfter = async (minutes: number) => {
      clock.mockReturnValue(start + minutes * 60_000);
      return run("slow");
    };
    await create("slow");
    for (const minutes of [0, 50, 100, 150]) {
      message = `Downloading: ${minutes} TiB.`;
      expect(await stateAfter(minutes)).toMatchObject({ state: "slow" });
    }
    expect(await stateAfter(209)).toMatchObject({ state: "slow" });
    expect(await stateAfter(211)).toEqual({
      state: "Failed",
      comments: `Gave up after 3600 s without progress. ${message}`,
    });
  });

  it.each([
    { cancellable: true, rest: ["undo", "undo", "close"] },
    { cancellable: false, rest: ["work", "work", "last", "close"] },
  ])("outlives its deletion until it has ended (cancellable: $cancellable)", async ({ cancellable, rest }) => {
    let ready = false;
    const slow = async () => (ready ? CONTINUE : waiting());
    const steps = [step("work", slow, { cancellable }), step("last")];
    const { run, trace } = scriptedOperation(box, { steps, undo: [step("undo", slow)], close: [step("close")] });
    await create("deleted");
    await run("deleted");
    await box.kube.delete(pxcRestoreKind, box.id("deleted"));
    expect((await run("deleted")).state).toBe(rest[0]);
    ready = true;
    await run("deleted");
    expect(trace).toEqual(["work", ...rest]);
    expect(await box.kube.get(pxcRestoreKind, box.id("deleted"))).toBeUndefined();
  });

  it("starts from its first step when its manifest was copied from one under way", async () => {
    const { run, trace } = scriptedOperation(box, { steps: [step("check"), step("swap", waiting)] });
    await create("original");
    await run("original");
    const { annotations, finalizers } = (await stored("original")).metadata;
    await create("copy", { annotations, finalizers });
    await run("copy");
    expect(trace).toEqual(["check", "swap", "check", "swap"]);
  });

  it.each([
    ["forged", (text: string) => JSON.stringify({ ...JSON.parse(text), step: "last", notes: { value: "forged" } })],
    ["rewound", (_: string, earlier: string) => earlier],
    ["removed", () => null],
  ])("goes on from its record when its annotation is %s, and writes that again", async (name, spoil) => {
    let open = 0;
    const gate = (number: number) => async () => (open >= number ? CONTINUE : waiting());
    const { run, trace } = scriptedOperation(box, {
      steps: [step("one", gate(1)), step("two", gate(2)), step("last")],
    });
    const annotation = async () => (await stored(name)).metadata.annotations?.[PROGRESS] as string;
    await create(name);
    await run(name);
    const earlier = await annotation();
    open = 1;
    await run(name);
    const genuine = await annotation();
    await box.patch(pxcRestoreKind, name, { metadata: { annotations: { [PROGRESS]: spoil(genuine, earlier) } } });
    await run(name);
    expect(trace).toEqual(["one", "one", "two", "two"]);
    expect(JSON.parse(await annotation())).toEqual(JSON.parse(genuine));
    expect(await recordsOf(name)).toHaveLength(1);
    open = 2;
    expect(await run(name)).toEqual({ state: "Succeeded" });
    expect(await recordsOf(name)).toEqual([]);
  });

  it("takes over the annotation of one that an earlier release began, unless its notes are malformed", async () => {
    const { run, trace } = scriptedOperation(box, {
      steps: [step("check"), step("swap", async (it) => wait("Waiting", it.noted("value")))],
    });
    async function begun(name: string, value: unknown) {
      const { uid } = (await create(name, { finalizers: [CLEANUP_FINALIZER] })).metadata;
      const progress = JSON.stringify({ uid, step: "swap", since: new Date().toISOString(), notes: { value } });
      const object = await box.patch(pxcRestoreKind, name, { metadata: { annotations: { [PROGRESS]: progress } } });
      await box.kube.replaceStatus(pxcRestoreKind, { ...object, status: { state: "swap" } });
      return run(name);
    }
    expect((await begun("earlier", "kept")).comments).toBe("kept");
    await expect(begun("malformed", { namespace: "other" })).rejects.toThrow("The note value of its progress is wrong");
    expect(trace).toEqual(["swap"]);
  });

  it("leaves no record when its object goes midway", async () => {
    const { run } = scriptedOperation(box, { steps: [step("work", waiting)] });
    await create("forced");
    await run("forced");
    await box.patch(pxcRestoreKind, "forced", { metadata: { finalizers: null } });
    await box.kube.delete(pxcRestoreKind, box.id("forced"));
    expect(await recordsOf("forced")).toHaveLength(1);
    await run("forced");
    expect(await recordsOf("forced")).toEqual([]);
  });

  it("ends when its namespace is being deleted, which takes its record and allows no new one", async () => {
    const doomed = await startSandbox();
    onTestFinished(() => doomed.stop());
    const steps = [step("work", waiting, { cancellable: true })];
    const { run, trace } = scriptedOperation(doomed, { steps, undo: [step("undo")] });
    await doomed.create(pxcRestoreKind, "doomed", {});
    await run("doomed");
    await doomed.kube.delete(namespaceKind, { namespace: "", name: doomed.namespace });
    for (const { metadata } of await doomed.kube.list(configMapKind, { namespace: doomed.namespace }))
      await doomed.kube.delete(configMapKind, metadata);
    const probe = { metadata: doomed.id("probe") };
    await until(() => expect(doomed.kube.dryRunCreate(configMapKind, probe)).rejects.toMatchObject({ status: 403 }));
    await doomed.kube.delete(pxcRestoreKind, doomed.id("doomed"));
    await run("doomed");
    expect(trace).toEqual(["work", "undo"]);
    expect(await doomed.kube.get(pxcRestoreKind, doomed.id("doomed"))).toBeUndefined();
  });

  it("cannot reach into another namespace", async () => {
    const replayLimit = step("reach", (it) =>
      it.services.kube.patch(pxcRestoreKind, { namespace: "default", name: "x" }, {}).then(() => CONTINUE),
    );
    await create("reaching");
    expect(await scriptedOperation(box, { steps: [replayLimit] }).run("reaching")).toEqual({
      state: "Failed",
      comments: `An operation in namespace ${box.namespace} cannot use a PerconaXtraDBClusterRestore outside it.`,
    });
  });

  it("announces its end once, though the object changed just before the last write", async () => {
    const { run, events, services } = scriptedOperation(box, { steps: [step("work")] });
    await create("raced");
    services.kube = {
      ...box.kube,
      async replaceStatus(kind, object) {
        services.kube = box.kube;
        await box.patch(pxcRestoreKind, "raced", { metadata: { labels: { edited: "yes" } } });
        return box.kube.replaceStatus(kind, object);
      },
    };
    expect([await run("raced"), await run("raced")]).toEqual([{ recheckMs: 0 }, { state: "Succeeded" }]);
    expect(await events("raced")).toEqual(["Normal Succeeded"]);
  });
});

describe("a step's task", () => {
  const killed: TaskStatus = { state: "failed", reason: "Killed", message: "It was killed.", lasting: false };

  async function withTask(name: string, options: object = {}) {
    const results: unknown[] = [];
    const request = {
      action: "copy",
      doing: "Copying.",
      prepare: async () => ({ member: 0, input: {} }),
      done: async (result: unknown) => results.push(result) && CONTINUE,
      ...options,
    };
    const scripted = scriptedOperation(box, { steps: [step("copy-data", (it) => runTask(it, request as never))] });
    const object = await create(name);
    const setTask = (status: TaskStatus) => scripted.taskStates.set(scripted.started.at(-1)?.name ?? "", status);
    return { ...scripted, run: () => scripted.run(name), object, results, setTask };
  }

  it("starts once, under a name fit for a Job, shows its progress and hands over its result", async () => {
    const name = `nightly.${"x".repeat(200)}`;
    const { run, started, setTask, results, object } = await withTask(name);
    expect((await run()).comments).toBe("Copying.");
    setTask({ state: "running", progress: { message: "Copied 1 GiB." } });
    expect((await run()).comments).toBe("Copied 1 GiB.");
    setTask({ state: "succeeded", result: { parts: 3 } });
    expect((await run()).state).toBe("Succeeded");
    expect(results).toEqual([{ parts: 3 }]);
    expect(started).toMatchObject([
      {
        name: expect.stringMatching(/^[a-z0-9-]{1,57}$/),
        owner: { uid: object.metadata.uid },
        wake: { queue: "restore", key: box.id(name) },
      },
    ]);
  });

  it("is followed by another when killed, until the retries are spent", async () => {
    const { run, started, setTask } = await withTask("killed", { retries: 1 });
    await run();
    setTask(killed);
    const { comments, recheckMs } = await run();
    expect(comments).toBe("Retrying after a fault: It was killed.");
    expect(recheckMs).toSatisfy((ms) => ms >= 500 && ms <= 1000);
    await until(async () => expect((await run()).comments).toMatch(/Attempt 2; .*It was killed/));
    setTask(killed);
    expect(await run()).toEqual({ state: "Failed", comments: "Gave up after 2 attempts. It was killed." });
    expect(started.map(({ name }) => name.slice(-2))).toEqual(["-0", "-1"]);
  });

  it("is started again when it has vanished, and is not retried after a lasting failure", async () => {
    const { run, started, setTask, taskStates } = await withTask("vanished");
    await run();
    taskStates.clear();
    expect((await run()).state).toBe("copy-data");
    setTask({ ...killed, message: "Bad credentials.", lasting: true });
    expect(await run()).toEqual({ state: "Failed", comments: "Bad credentials." });
    expect(started).toHaveLength(2);
  });

  it("says why it cannot start, and fails when that lasts too long", async () => {
    const { run, setTask } = await withTask("pending", { pendingSeconds: 600 });
    await run();
    const pending = { state: "pending", reason: "Unschedulable", message: "No node fits." } as const;
    setTask({ ...pending, since: new Date() });
    expect(await run()).toMatchObject({ state: "copy-data", comments: "No node fits." });
    setTask({ ...pending, since: new Date(Date.now() - 601_000) });
    expect(await run()).toEqual({ state: "Failed", comments: expect.stringMatching(/within 600 s. No node fits/) });
  });

  it("is not started by a run whose object has changed since it was read", async () => {
    const prepare = () =>
      box.patch(pxcRestoreKind, "stale", { metadata: { labels: { edited: "yes" } } }).then(() => ({}));
    const { run, started } = await withTask("stale", { prepare });
    expect(await run()).toEqual({ recheckMs: 0 });
    expect(started).toEqual([]);
  });
});

describe("unserved fields", () => {
  it("are warned of once a generation, also by a run that lost a race, and later runs write nothing", async () => {
    const { services } = scriptedOperation(box, {});
    const warn = (object: Restore) => warnOfUnservedFields(new Run(services, pxcRestoreKind, object), ["pxcCluster"]);
    const first = await box.create(pxcRestoreKind, "fields", { pxcCluster: "c", turbo: true });
    await warn(first);
    await expect(warn(first)).rejects.toMatchObject({ status: 409 });
    const warned = await stored("fields");
    services.kube = {} as never;
    await warn(warned);
    services.kube = box.kube;
    await warn(await box.patch(pxcRestoreKind, "fields", { spec: { resources: { limits: { cpu: "1" } } } }));
    await warn(await box.patch(pxcRestoreKind, "fields", { spec: { resources: null, turbo: null } }));
    expect((await box.events(pxcRestoreKind, "fields")).map(({ type, message }) => `${type}: ${message}`)).toEqual([
      "Warning: These fields are accepted but have no effect: spec.turbo.",
      "Warning: These fields are accepted but have no effect: spec.resources, spec.turbo.",
    ]);
  });
});
