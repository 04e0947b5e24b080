// The least that a controller can do: one process that gives each new Backup of a namespace a status.
import { pino } from "pino";
import { connectKube } from "../../../shared/kube/connect.ts";
import { backupKind } from "../../../shared/resources/operations/backup.ts";

const kube = connectKube();
kube.watch(backupKind, {
  namespace: process.argv[2],
  log: pino({ level: "warn" }),
  resyncMs: 3_600_000,
  onObject(backup) {
    if (!backup.status) void kube.replaceStatus(backupKind, { ...backup, status: { state: "Starting" } });
  },
});
