import type { ReadTaskLogs } from "../../shared/api/views.ts";
import type { KubeClient } from "../../shared/kube/kube-client.ts";
import type { Settings } from "../../shared/settings.ts";
import { podLogs } from "../../workers/platform/kubernetes/tasks/task-logs.ts";
import { processLogs } from "../../workers/platform/local/task-logs.ts";

export function chooseTaskLogs(settings: Pick<Settings, "platform" | "home">, kube: KubeClient): ReadTaskLogs {
  return settings.platform === "kubernetes" ? podLogs(kube) : processLogs(settings.home);
}
