import type { Database } from "../../../shared/database/database.ts";
import { remoteStorage } from "../../../shared/database/lookup.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { OwnerReference } from "../../../shared/kube/kube-client.ts";
import { ownerReference } from "../../../shared/kube/owner.ts";
import { configMapKind } from "../../../shared/resources/workloads.ts";
import { storageUrl } from "../../../shared/storage/storage-from-spec.ts";
import { onKubernetes } from "../../../workers/hosts/kubernetes-hosts.ts";
import { podOptions } from "../../../workers/hosts/task-input.ts";
import type { Tasks } from "../../../workers/platform/platform.ts";
import { poll } from "../../stack/poll.ts";
import { POLL_MS } from "../commands/run-operation.ts";
import type { Copy } from "./copy.ts";
import { isBucket } from "./copy-spec.ts";

const TASK_MS = 300_000;

/** One eraser for each of the copy's folders in a bucket. A backup on a claim goes with its object. */
export function erasersFor({
  plan,
  storing: cluster,
  agent,
  services,
}: Copy): { place: string; erase(): Promise<void> }[] {
  if (!cluster) return [];
  const tasks = agent ? onKubernetes({ kube: services.kube, agent }).platform.tasks : services.platform.tasks;
  const buckets = Object.entries(plan.spec.backup?.storages ?? {}).filter(([, block]) => isBucket(block));
  return buckets.map(([name], index) => ({
    place: storageUrl(remoteStorage(cluster, name, "--storage")),
    async erase() {
      // A task needs an owner, and the cluster is gone. This one goes with the cluster's other remains.
      const metadata = { namespace: plan.id.namespace, name: `${plan.id.name}-erase-${index}` };
      await runEraser(tasks, cluster, name, ownerReference(await services.kube.create(configMapKind, { metadata })));
    },
  }));
}

async function runEraser(tasks: Tasks, cluster: Database, storageName: string, owner: OwnerReference): Promise<void> {
  const { namespace, name } = cluster.metadata;
  const id = { namespace, name: owner.name };
  await tasks.start({
    ...id,
    owner,
    wake: { queue: "cluster", key: { kind: cluster.kind, namespace, name } },
    database: cluster,
    member: 0,
    apart: true,
    action: "eraseSelftest",
    input: { storage: remoteStorage(cluster, storageName, "--storage") },
    pod: podOptions(cluster, cluster.storages[storageName]),
  });
  const hasSucceeded = async (): Promise<boolean> => {
    const status = await tasks.status(id);
    if (status.state === "failed" || (status.state === "pending" && status.reason === "SecretMissing"))
      throw new Refusal(status.reason, status.message);
    if (status.state === "pending") throw new Error(status.message);
    return status.state === "succeeded";
  };
  try {
    await poll("the task that deletes it", hasSucceeded, { timeoutMs: TASK_MS, intervalMs: POLL_MS });
  } finally {
    await poll("that task to go", () => tasks.removeAll(namespace, owner.uid), { intervalMs: POLL_MS });
  }
}
