const DATABASE = ["database_namespace", "database"] as const;
const CHECK = ["check_namespace", "check", "cluster"] as const;
const OPERATION = [...DATABASE, "type"] as const;

/** Each is exposed with `refloat_` in front. Prometheus would rename a label `namespace`, which it gives the pod. */
export const GAUGES = {
  source_up: { labels: ["source"], help: "Whether Redis, or the API server, could be read for this scrape." },
  workers: { labels: [], help: "Workers that are running." },
  queue_jobs: { labels: ["queue", "state"], help: "Jobs that are waiting, active, due or delayed." },
  queue_failing_keys: { labels: ["queue"], help: "Keys whose last run threw, and which are being retried." },
  queue_wait_seconds: { labels: ["queue"], help: "For how long the oldest job that is ready has had no worker." },
  databases: { labels: ["health"], help: "Databases by their health." },
  database_protected: { labels: DATABASE, help: "1 if protected and 0 if not. Absent while that is unknown." },
  database_unchecked: {
    labels: DATABASE,
    help: "1 while a MySQL database's verdict is stale, or its storage cannot be read.",
  },
  database_problem: { labels: [...DATABASE, "problem"], help: "1 for each cause of not being protected." },
  archive_lag_seconds: { labels: DATABASE, help: "Seconds of commits that may be missing from the archive." },
  mirror_lag_seconds: {
    labels: [...DATABASE, "mirror"],
    help: "Seconds of stored data that may be missing from a mirror.",
  },
  last_backup_age_seconds: { labels: DATABASE, help: "The age of the newest good backup." },
  last_drill_age_seconds: { labels: DATABASE, help: "The age of the newest drill that passed." },
  last_drill_passed: { labels: DATABASE, help: "1 if the newest drill passed, and 0 if it failed." },
  last_drill_recovery_seconds: { labels: DATABASE, help: "How long the newest drill took to bring a server up." },
  operations: { labels: ["type", "phase"], help: "Backup, restore, upgrade and drill objects by their phase." },
  operation_running_seconds: { labels: OPERATION, help: "The age of the oldest operation that has not ended." },
  last_operation_succeeded: { labels: OPERATION, help: "1 if the operation that ended last succeeded, else 0." },
  last_operation_age_seconds: { labels: OPERATION, help: "The time since it ended." },
  last_operation_duration_seconds: { labels: OPERATION, help: "The time from its creation to its end." },
  bindings: { labels: ["health"], help: "ResourceBindings by their health." },
  binding_member_problem: {
    labels: ["binding_namespace", "binding", "member", "problem"],
    help: "1 for each member where a binding's object is not applied, or is unhealthy.",
  },
  machine_checks: { labels: ["health"], help: "MachineHealthChecks by their health." },
  machine_check_machines: { labels: CHECK, help: "How many Machines it checks." },
  machine_check_healthy_machines: { labels: CHECK, help: "How many of them are healthy." },
  machine_check_remediations_allowed: {
    labels: CHECK,
    help: "How many more may turn unhealthy before remediation stops.",
  },
} as const;

export type GaugeName = keyof typeof GAUGES;

/** One series: its gauge, the values of that gauge's labels in order, and its value. It is left out without one. */
export type Sample = [gauge: GaugeName, labels: string[], value: number | undefined];
