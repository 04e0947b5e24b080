import type { QueueName, Reconcile } from "../shared/queue/work-key.ts";
import { alert } from "./alert/alert.ts";
import { archive } from "./archive/archive.ts";
import { backup } from "./backup/backup.ts";
import { work } from "./binding/apply/work.ts";
import { binding } from "./binding/binding.ts";
import { mysqlCluster } from "./cluster/mysql-cluster.ts";
import { postgresCluster } from "./cluster/postgres-cluster.ts";
import { drill } from "./drill/drill.ts";
import { health } from "./health/health.ts";
import { protection } from "./protection/protection.ts";
import { restore } from "./restore/restore.ts";
import { retention } from "./retention/retention.ts";
import { schedule } from "./schedule/schedule.ts";
import { upgrade } from "./upgrade/upgrade.ts";
import type { Services, Wiring } from "./workflow/run.ts";

/** The workflow that runs each queue's keys. */
export const workflows: Record<QueueName, (services: Services, wiring: Wiring) => Reconcile> = {
  cluster: mysqlCluster,
  postgres: postgresCluster,
  archive,
  backup,
  restore,
  drill,
  upgrade,
  schedule,
  protection,
  alert,
  retention,
  health,
  binding,
  work,
};
