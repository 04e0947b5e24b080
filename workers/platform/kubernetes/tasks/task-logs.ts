import type { ReadTaskLogs } from "../../../../shared/api/views.ts";
import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import { podKind } from "../../../../shared/resources/workloads.ts";
import { readableLines } from "../../agent-output.ts";
import { OWNER_LABEL, TASK_CONTAINER, TASK_LABEL } from "./task-job.ts";

export function podLogs(kube: KubeClient): ReadTaskLogs {
  return async ({ metadata: { namespace, uid } }, tailLines) => {
    const pods = await kube.list(podKind, { namespace, labelSelector: `${OWNER_LABEL}=${uid}` });
    pods.sort((a, b) => Date.parse(a.metadata.creationTimestamp) - Date.parse(b.metadata.creationTimestamp));
    return Promise.all(
      pods.map(async ({ metadata }) => ({
        task: metadata.labels?.[TASK_LABEL] ?? metadata.name,
        lines: readableLines((await kube.podLog(metadata, { container: TASK_CONTAINER, tailLines })) ?? ""),
      })),
    );
  };
}
