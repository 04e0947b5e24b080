import { localArchivers, localTasks } from "../../platform/local/agent-processes.ts";
import type { Machine } from "../../platform/local/machine.ts";
import { unprivileged } from "../../platform/local/unprivileged.ts";
import type { Seams } from "../../runtime/run.ts";
import { localMysql } from "./mysql-members.ts";
import { localPostgresHost } from "./postgres-host.ts";
import { localPostgres } from "./postgres-members.ts";

/** Runs tasks and databases as supervised processes of this machine, which outlive the worker. */
export function onMachine(host: Machine): Seams {
  const withoutRoot = unprivileged();
  const servers = localPostgres(host, withoutRoot);
  return {
    platform: { tasks: localTasks(host, withoutRoot), archivers: localArchivers(host, withoutRoot) },
    hosts: { pxc: localMysql(host), postgres: (kube) => [localPostgresHost(kube, servers)], crunchyStandIn: servers },
  };
}
