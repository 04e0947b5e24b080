import { posix } from "node:path";
import { mysqlDataFolder } from "../../../shared/database/readers/mysql-container.ts";
import type { MysqlSet } from "../../../shared/database/readers/mysql-set.ts";
import { mountHolding, tidyPath } from "../../../shared/database/readers/stateful-set.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import { AGENT_ENV } from "../../agent/protocol/protocol.ts";
import type { Mount } from "../../platform/kubernetes/agent-pod.ts";
import { variables } from "../../platform/kubernetes/pod-basics.ts";
import type { TaskSite } from "../../platform/kubernetes/tasks/task-job.ts";
import type { Task } from "../../platform/platform.ts";
import type { Instance } from "../postgres/instance.ts";
import { instanceOf, memberNames, refuseUnfit } from "./mysql-members.ts";
import { instanceMounts, instanceOptions, instanceTaskSite } from "./task-site.ts";

const WORK_FOLDER = ".refloat";

/** A task in the database's image, on one pod's data volume unless it runs apart. */
export async function mysqlSetSite(kube: KubeClient, task: Task, database: MysqlSet): Promise<TaskSite> {
  refuseUnfit(database);
  const podName = task.instance ?? memberNames(database)[task.member] ?? "";
  const instance = withDataAlone(database, podName);
  if (task.apart) return { options: instanceOptions(instance, task.pod) };
  const site = await instanceTaskSite(kube, task, instance);
  const dataDir = mysqlDataFolder(instance.container, database.connection);
  const volume = tidyPath(instance.container.volumeMounts?.[0]?.mountPath ?? dataDir);
  const settings = {
    [AGENT_ENV.dataDir]: dataDir,
    [AGENT_ENV.workDir]: posix.join(volume, WORK_FOLDER),
    [AGENT_ENV.asOwner]: "true",
  };
  return { ...site, env: variables(settings) };
}

export function dataMounts(database: MysqlSet, podName: string): Mount[] {
  return instanceMounts(withDataAlone(database, podName));
}

/** A task reads no option file, and gets its passwords from Secrets itself, so it needs no other volume. */
function withDataAlone(database: MysqlSet, podName: string): Instance {
  const { set, container } = instanceOf(database, podName);
  const mount = mountHolding(container, mysqlDataFolder(container, database.connection));
  return { set, podName, container: { ...container, volumeMounts: mount ? [mount] : [] } };
}
