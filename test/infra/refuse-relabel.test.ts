import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test, vi } from "vitest";
import { refuseRelabel } from "../../infra/image/refuse-relabel.ts";
import type { KubeClient } from "../../shared/kube/kube-client.ts";
import type { Job, Pod } from "../../shared/resources/workloads.ts";
import { taskStatus } from "../../workers/platform/kubernetes/tasks/task-status.ts";

const folder = mkdtempSync(join(tmpdir(), "label-"));
afterAll(() => rmSync(folder, { recursive: true }));

function under(label: string) {
  writeFileSync(join(folder, "current"), label);
  return refuseRelabel("db-pxc-0", join(folder, "current"));
}

test("a task goes on where the node gives pods no SELinux level", async () => {
  const labels = [
    "unconfined\n",
    "cri-containerd.apparmor.d (enforce)\n",
    "kernel\0",
    "system_u:system_r:spc_t:s0:c1,c2\0",
  ];
  for (const label of labels) await expect(under(label)).resolves.toBeUndefined();
  await expect(refuseRelabel("db-pxc-0", join(folder, "missing"))).resolves.toBeUndefined();
});

test("at a level of its own it ends for good, before the container that would relabel the volume", async () => {
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  await expect(under("system_u:system_r:container_t:s0:c12,c907\0")).rejects.toThrow("db-pxc-0 names no level");
  const terminated = { exitCode: 1, message: log.mock.calls.join("\n") };
  log.mockRestore();

  const status = { phase: "Failed", initContainerStatuses: [{ state: { terminated } }] };
  const pod = { metadata: { ownerReferences: [{ uid: "j1" }] }, spec: {}, status } as Pod;
  expect(await taskStatus({} as KubeClient, { metadata: { uid: "j1" } } as Job, [pod])).toMatchObject({
    reason: "SELinuxLevelUnknown",
    lasting: true,
    neverRan: true,
  });
});
