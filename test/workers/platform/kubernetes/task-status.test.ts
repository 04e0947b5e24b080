import { expect, test } from "vitest";
import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import type { Job, Pod } from "../../../../shared/resources/workloads.ts";
import { taskStatus } from "../../../../workers/platform/kubernetes/tasks/task-status.ts";

// Ends that a one-node cluster cannot be made to produce on demand.
const RESULT = JSON.stringify({ type: "result", result: { parts: 3 } });
const job = { kind: "Job", metadata: { name: "copy", uid: "j1", creationTimestamp: "2026-03-01T12:00:00Z" } } as Job;

function podWith(state: object, metadata: object = {}, status: object = {}) {
  return {
    metadata: { name: "copy-x", ownerReferences: [{ uid: "j1" }], ...metadata },
    spec: { nodeName: "node-1" },
    status: { phase: "Running", containerStatuses: [{ name: "agent", state }], ...status },
  } as Pod;
}

function kubeWith(log?: string) {
  const podLog = () => (log === undefined ? Promise.reject(new Error("no route to the node")) : Promise.resolve(log));
  return { podLog } as unknown as KubeClient;
}

test("a result outlives the log, and one too long for the termination message comes from the log", async () => {
  const succeeded = { state: "succeeded", result: { parts: 3 } };
  expect(await taskStatus(kubeWith(), job, [podWith({ terminated: { exitCode: 0, message: RESULT } })])).toEqual(
    succeeded,
  );
  const cut = podWith({ terminated: { exitCode: 0, message: RESULT.slice(9) } });
  expect(await taskStatus(kubeWith(RESULT), job, [cut])).toEqual(succeeded);
  expect(await taskStatus(kubeWith(""), job, [cut])).toMatchObject({ state: "failed", reason: "ResultLost" });
});

test.each([
  ["OOMKilled", podWith({ terminated: { exitCode: 137, reason: "OOMKilled" } })],
  [
    "Evicted",
    podWith({ terminated: { exitCode: 137 } }, {}, { phase: "Failed", reason: "Evicted", message: "Low disk" }),
  ],
  ["PodDeleted", podWith({ terminated: { exitCode: 0, message: RESULT } }, { deletionTimestamp: "now" })],
])("%s is named, and may be tried again", async (reason, pod) => {
  expect(await taskStatus(kubeWith(""), job, [pod])).toMatchObject({ state: "failed", reason, lasting: false });
});

test("a task still runs while a pod of its deleted Job does, and that pod's result is never taken", async () => {
  expect((await taskStatus(kubeWith(), undefined, [podWith({ running: {} })])).state).toBe("running");
  const ended = podWith({ terminated: { exitCode: 0, message: RESULT } });
  expect((await taskStatus(kubeWith(), undefined, [ended])).state).toBe("missing");
  const successor = { ...job, metadata: { ...job.metadata, uid: "j2" }, status: { succeeded: 1 } };
  expect(await taskStatus(kubeWith(), successor, [ended])).toMatchObject({ state: "failed", reason: "PodDeleted" });
});
