# Every replica reports the same figures, so each rule folds them into one series.
groups:
  - name: refloat
    rules:
      - alert: RefloatDatabaseUnprotected
        expr: max by (database_namespace, database) (refloat_database_protected) == 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.database_namespace }}/{{ $labels.database }} is not protected. `refloat status` names the cause."
      - alert: RefloatDatabaseUnchecked
        expr: min by (database_namespace, database) (refloat_database_unchecked) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Nobody knows whether {{ $labels.database_namespace }}/{{ $labels.database }} would restore. `refloat status` says why."
      - alert: RefloatArchiveLagging
        expr: max by (database_namespace, database) (refloat_archive_lag_seconds) > 300
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The last {{ $value | humanizeDuration }} of {{ $labels.database_namespace }}/{{ $labels.database }} may not be restorable."
      - alert: RefloatBackupOld
        expr: min by (database_namespace, database) (refloat_last_backup_age_seconds) > 8 * 86400
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.database_namespace }}/{{ $labels.database }} has had no good backup for more than 8 days."
      - alert: RefloatDrillFailed
        expr: max by (database_namespace, database) (refloat_last_drill_passed) == 0
        labels: { severity: critical }
        annotations:
          summary: "The last drill of {{ $labels.database_namespace }}/{{ $labels.database }} failed, so its backup may not restore."
      - alert: RefloatDrillOld
        expr: min by (database_namespace, database) (refloat_last_drill_age_seconds) > 32 * 86400
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "No drill of {{ $labels.database_namespace }}/{{ $labels.database }} has passed for more than 32 days."
      - alert: RefloatOperationFailed
        expr: |
          max by (database_namespace, database, type) (refloat_last_operation_succeeded) == 0
          and min by (database_namespace, database, type) (refloat_last_operation_age_seconds) < 86400
        labels: { severity: warning }
        annotations:
          summary: "The last {{ $labels.type }} of {{ $labels.database_namespace }}/{{ $labels.database }} failed."
      - alert: RefloatOperationStuck
        expr: max by (database_namespace, database, type) (refloat_operation_running_seconds) > 12 * 3600
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.type }} of {{ $labels.database_namespace }}/{{ $labels.database }} has not ended after 12 hours."
      - alert: RefloatQueueStalled
        expr: max by (queue) (refloat_queue_wait_seconds) > 300
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No worker takes jobs from queue {{ $labels.queue }}. Check the worker's pods and its scaler."
      - alert: RefloatKeysFailing
        expr: max by (queue) (refloat_queue_failing_keys) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Keys of queue {{ $labels.queue }} keep failing. The dashboard's Queues page shows why."
      - alert: RefloatSourceDown
        expr: max by (source) (refloat_source_up) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No replica of Refloat can read {{ $labels.source }}."
      - alert: RefloatDown
        expr: absent(refloat_source_up)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Prometheus gets no metrics from Refloat, so none of its other alerts can fire.
