import { posix } from "node:path";
import { layoutOf, type ProtectedSet } from "../../../shared/database/readers/protected-set.ts";
import { mountHolding, tidyPath } from "../../../shared/database/readers/stateful-set.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import type { Mount } from "../../platform/kubernetes/agent-pod.ts";
import type { TaskSite } from "../../platform/kubernetes/tasks/task-job.ts";
import type { Task } from "../../platform/platform.ts";
import type { Instance } from "../postgres/instance.ts";
import { OFFLINE_FOLDER } from "./plain-stateful-set.ts";
import { instanceOf, memberNames, refuseUnfit } from "./set-members.ts";
import { instanceMounts, instanceOptions, instanceTaskSite, onData, programsOf } from "./task-site.ts";

const WORK_FOLDER = ".refloat";

/** A task in the database's image, on one pod's data volume unless it runs apart. */
export async function setSite(kube: KubeClient, task: Task, database: ProtectedSet): Promise<TaskSite> {
  refuseUnfit(database);
  const podName = task.instance ?? memberNames(database)[task.member] ?? "";
  const isMysql = database.family === "mysql";
  // PostgreSQL may have its WAL and its tablespaces on any volume.
  const instance = isMysql ? withDataAlone(database, podName) : instanceOf(database, podName);
  if (task.apart) return { options: instanceOptions(instance, task.pod), env: programsOf(database.connection) };
  const site = await instanceTaskSite(kube, task, instance);
  const dataDir = layoutOf(database).dataFolder(instance.container, database.connection);
  const volume = tidyPath(instance.container.volumeMounts?.[0]?.mountPath ?? dataDir);
  const workDir = isMysql ? posix.join(volume, WORK_FOLDER) : posix.join(dataDir, OFFLINE_FOLDER);
  return { ...site, env: [...onData(dataDir, workDir), ...programsOf(database.connection)] };
}

export function dataMounts(database: ProtectedSet, podName: string): Mount[] {
  return instanceMounts(withDataAlone(database, podName));
}

/** A task reads no option file, and gets its passwords from Secrets itself, so it needs no other volume. */
function withDataAlone(database: ProtectedSet, podName: string): Instance {
  const { set, container } = instanceOf(database, podName);
  const mount = mountHolding(container, layoutOf(database).dataFolder(container, database.connection));
  return { set, podName, container: { ...container, volumeMounts: mount ? [mount] : [] } };
}
