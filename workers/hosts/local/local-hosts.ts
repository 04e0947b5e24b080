import { localArchivers, localTasks } from "../../platform/local/agent-processes.ts";
import type { LocalHost } from "../../platform/local/machine.ts";
import { unprivileged } from "../../platform/local/unprivileged.ts";
import type { Platform } from "../../platform/platform.ts";
import { localMysql } from "./mysql-members.ts";
import { localPostgres } from "./postgres-members.ts";

/** Runs tasks and databases as supervised processes of this machine, which outlive the worker. */
export function localPlatform(host: LocalHost): Platform {
  const withoutRoot = unprivileged();
  return {
    tasks: localTasks(host, withoutRoot),
    archivers: localArchivers(host),
    mysql: localMysql(host),
    postgres: localPostgres(host, withoutRoot),
    standsInForCrunchy: true,
  };
}
