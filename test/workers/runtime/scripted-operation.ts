import { z } from "zod";
import type { Wake } from "../../../shared/queue/work-key.ts";
import { pxcRestoreKind, type Restore } from "../../../shared/resources/operations/restore.ts";
import type { Hosts } from "../../../workers/hosts/hosts.ts";
import type { Platform, Task, TaskStatus } from "../../../workers/platform/platform.ts";
import type { Mode } from "../../../workers/runtime/operation.ts";
import { operation } from "../../../workers/runtime/operation.ts";
import type { Services } from "../../../workers/runtime/run.ts";
import { CONTINUE, type Step } from "../../../workers/runtime/step.ts";
import { capturedLog } from "../../support/captured-log.ts";
import type { Sandbox } from "../../support/sandbox.ts";

export type TestStep = Step<Restore, { value: string }>;
type Lists = Mode<Restore, { value: string }>;

export function step(
  name: string,
  run: TestStep["run"] = async () => CONTINUE,
  rest: Partial<TestStep> = {},
): TestStep {
  return { name, state: name, deadlineSeconds: 600, run, ...rest };
}

/** An operation over real Restore objects, which the test runs by hand. Its tasks end as the test says. */
export function scriptedOperation(box: Sandbox, { steps = [], undo = [], close = [] }: Partial<Lists>) {
  const trace: string[] = [];
  const woken: Wake[] = [];
  const started: Task[] = [];
  const taskStates = new Map<string, TaskStatus>();
  const tasks: Platform["tasks"] = {
    async start(task) {
      started.push(task);
      taskStates.set(task.name, { state: "running" });
    },
    status: async ({ name }) => taskStates.get(name) ?? { state: "missing" },
    removeAll: async () => taskStates.size === 0,
  };
  const services: Services = {
    kube: box.kube,
    log: capturedLog().log,
    platform: { tasks } as Platform,
    hosts: {} as Hosts,
    enqueue: async (wake) => void woken.push(wake),
  };
  const traced = (list: TestStep[]) =>
    list.map((inner): TestStep => {
      const run: TestStep["run"] = (operationRun) => {
        trace.push(inner.name);
        return inner.run(operationRun);
      };
      return { ...inner, run };
    });
  const reconcile = operation<Restore, { value: string }>({
    kind: pxcRestoreKind,
    queue: "restore",
    notes: z.object({ value: z.string() }),
    modes: { only: { steps: traced(steps), undo: traced(undo), close: traced(close) } },
    modeOf: () => "only",
    isFinal: (restore) => ["Succeeded", "Failed"].includes(restore.status?.state ?? ""),
    status(_, standing) {
      if (standing.phase === "succeeded") return { state: "Succeeded" };
      return { state: standing.phase === "failed" ? "Failed" : standing.state, comments: standing.message };
    },
    summary: () => "Done.",
  })(services);

  /** One run. Returns the status that it left, with the recheck that it asked for. */
  async function run(name: string) {
    const result = await reconcile({ kind: pxcRestoreKind.kind, ...box.id(name) });
    return { ...result, ...(await box.kube.get(pxcRestoreKind, box.id(name)))?.status };
  }
  const events = async (name: string) =>
    (await box.events(pxcRestoreKind, name)).map(({ type, reason }) => `${type} ${reason}`);
  return { run, events, trace, woken, started, taskStates, services };
}
