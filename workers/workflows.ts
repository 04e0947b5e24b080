import type { QueueName, Reconcile } from "../shared/queue/work-key.ts";
import { work } from "./fleet/binding/apply/work.ts";
import { binding } from "./fleet/binding/binding.ts";
import { health } from "./fleet/machines/health.ts";
import { postgresCluster } from "./hosts/crunchy/postgres-cluster.ts";
import { mysqlCluster } from "./hosts/pxc/cluster/mysql-cluster.ts";
import { backup } from "./operations/backup/backup.ts";
import { drill } from "./operations/drill/drill.ts";
import { preview } from "./operations/preview/preview.ts";
import { restore } from "./operations/restore/restore.ts";
import { undo } from "./operations/undo/undo.ts";
import { upgrade } from "./operations/upgrade/upgrade.ts";
import { alert } from "./protection/alert/alert.ts";
import { archive } from "./protection/archive/archive.ts";
import { retention } from "./protection/retention/retention.ts";
import { schedule } from "./protection/schedule/schedule.ts";
import { protection } from "./protection/status/protection.ts";
import type { Services, Wiring } from "./runtime/run.ts";

/** The workflow that runs each queue's keys. */
export const workflows: Record<QueueName, (services: Services, wiring: Wiring) => Reconcile> = {
  cluster: mysqlCluster,
  postgres: postgresCluster,
  archive,
  backup,
  restore,
  drill,
  undo,
  preview,
  upgrade,
  schedule,
  protection,
  alert,
  retention,
  health,
  binding,
  work,
};
