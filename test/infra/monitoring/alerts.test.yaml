rule_files: [../../../infra/chart/monitoring/alerts.yaml]
tests:
  - name: two replicas raise one alert for an unprotected database
    interval: 1m
    input_series:
      - series: 'refloat_database_protected{database_namespace="shop", database="db", pod="a"}'
        values: 0+0x20
      - series: 'refloat_database_protected{database_namespace="shop", database="db", pod="b"}'
        values: 0+0x20
      - series: 'refloat_database_protected{database_namespace="shop", database="fine"}'
        values: 1+0x20
    alert_rule_test:
      - { alertname: RefloatDatabaseUnprotected, eval_time: 14m, exp_alerts: [] }
      - alertname: RefloatDatabaseUnprotected
        eval_time: 16m
        exp_alerts:
          - exp_labels: { database_namespace: shop, database: db, severity: critical }
            exp_annotations:
              summary: "shop/db is not protected. `refloat status` names the cause."

  - name: a database that no replica can vouch for alerts
    interval: 1m
    input_series:
      - series: 'refloat_database_unchecked{database_namespace="shop", database="db"}'
        values: 1+0x20
      - series: 'refloat_database_unchecked{database_namespace="shop", database="fine"}'
        values: 0+0x20
    alert_rule_test:
      - { alertname: RefloatDatabaseUnchecked, eval_time: 14m, exp_alerts: [] }
      - alertname: RefloatDatabaseUnchecked
        eval_time: 16m
        exp_alerts:
          - exp_labels: { database_namespace: shop, database: db, severity: warning }
            exp_annotations:
              summary: "Nobody knows whether shop/db would restore. `refloat status` says why."

  - name: an archive that stalls alerts, and an idle one does not
    interval: 1m
    input_series:
      - series: 'refloat_archive_lag_seconds{database_namespace="shop", database="db"}'
        values: 0+60x20
      - series: 'refloat_archive_lag_seconds{database_namespace="shop", database="idle"}'
        values: 0+0x20
    alert_rule_test:
      - { alertname: RefloatArchiveLagging, eval_time: 10m, exp_alerts: [] }
      - alertname: RefloatArchiveLagging
        eval_time: 12m
        exp_alerts:
          - exp_labels: { database_namespace: shop, database: db, severity: critical }
            exp_annotations:
              summary: "The last 12m 0s of shop/db may not be restorable."

  - name: a weekly backup is not old until it is missed
    interval: 1m
    input_series:
      - series: 'refloat_last_backup_age_seconds{database_namespace="shop", database="db"}'
        values: 691200+60x20
      - series: 'refloat_last_backup_age_seconds{database_namespace="shop", database="weekly"}'
        values: 604800+60x20
    alert_rule_test:
      - { alertname: RefloatBackupOld, eval_time: 15m, exp_alerts: [] }
      - alertname: RefloatBackupOld
        eval_time: 17m
        exp_alerts:
          - exp_labels: { database_namespace: shop, database: db, severity: warning }
            exp_annotations:
              summary: "shop/db has had no good backup for more than 8 days."

  - name: a failed drill alerts at once
    interval: 1m
    input_series:
      - series: 'refloat_last_drill_passed{database_namespace="shop", database="db"}'
        values: 1 1 0
    alert_rule_test:
      - { alertname: RefloatDrillFailed, eval_time: 1m, exp_alerts: [] }
      - alertname: RefloatDrillFailed
        eval_time: 2m
        exp_alerts:
          - exp_labels: { database_namespace: shop, database: db, severity: critical }
            exp_annotations:
              summary: "The last drill of shop/db failed, so its backup may not restore."

  - name: a monthly drill is not old until it is missed
    interval: 1m
    input_series:
      - series: 'refloat_last_drill_age_seconds{database_namespace="shop", database="db"}'
        values: 2764800+60x20
      - series: 'refloat_last_drill_age_seconds{database_namespace="shop", database="monthly"}'
        values: 2678400+60x20
    alert_rule_test:
      - { alertname: RefloatDrillOld, eval_time: 15m, exp_alerts: [] }
      - alertname: RefloatDrillOld
        eval_time: 17m
        exp_alerts:
          - exp_labels: { database_namespace: shop, database: db, severity: warning }
            exp_annotations:
              summary: "No drill of shop/db has passed for more than 32 days."

  - name: a failed operation alerts for a day
    interval: 1m
    input_series:
      - series: 'refloat_last_operation_succeeded{database_namespace="shop", database="db", type="backup"}'
        values: 0+0x10
      - series: 'refloat_last_operation_age_seconds{database_namespace="shop", database="db", type="backup"}'
        values: 86200+60x10
      - series: 'refloat_last_operation_succeeded{database_namespace="shop", database="fine", type="backup"}'
        values: 1+0x10
      - series: 'refloat_last_operation_age_seconds{database_namespace="shop", database="fine", type="backup"}'
        values: 0+60x10
    alert_rule_test:
      - { alertname: RefloatOperationFailed, eval_time: 5m, exp_alerts: [] }
      - alertname: RefloatOperationFailed
        eval_time: 1m
        exp_alerts:
          - exp_labels: { database_namespace: shop, database: db, type: backup, severity: warning }
            exp_annotations:
              summary: "The last backup of shop/db failed."

  - name: an operation that does not end alerts
    interval: 1m
    input_series:
      - series: 'refloat_operation_running_seconds{database_namespace="shop", database="db", type="backup"}'
        values: 43140+60x5
    alert_rule_test:
      - { alertname: RefloatOperationStuck, eval_time: 1m, exp_alerts: [] }
      - alertname: RefloatOperationStuck
        eval_time: 2m
        exp_alerts:
          - exp_labels: { database_namespace: shop, database: db, type: backup, severity: warning }
            exp_annotations:
              summary: "The backup of shop/db has not ended after 12 hours."

  - name: a queue without a worker alerts, and one that waits for a cold start does not
    interval: 1m
    input_series:
      - series: 'refloat_queue_wait_seconds{queue="backup"}'
        values: 0+60x20
      - series: 'refloat_queue_wait_seconds{queue="cluster"}'
        values: 20+0x20
    alert_rule_test:
      - { alertname: RefloatQueueStalled, eval_time: 10m, exp_alerts: [] }
      - alertname: RefloatQueueStalled
        eval_time: 12m
        exp_alerts:
          - exp_labels: { queue: backup, severity: critical }
            exp_annotations:
              summary: "No worker takes jobs from queue backup. Check the worker's pods and its scaler."

  - name: keys that keep failing alert, and a passing fault does not
    interval: 1m
    input_series:
      - series: 'refloat_queue_failing_keys{queue="archive"}'
        values: 1+0x20
      - series: 'refloat_queue_failing_keys{queue="cluster"}'
        values: 1+0x5 0+0x15
    alert_rule_test:
      - { alertname: RefloatKeysFailing, eval_time: 14m, exp_alerts: [] }
      - alertname: RefloatKeysFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: { queue: archive, severity: warning }
            exp_annotations:
              summary: "Keys of queue archive keep failing. The dashboard's Queues page shows why."

  - name: a source is down only when no replica reads it
    interval: 1m
    input_series:
      - series: 'refloat_source_up{source="redis", pod="a"}'
        values: 0+0x20
      - series: 'refloat_source_up{source="redis", pod="b"}'
        values: 1+0x9 0+0x10
    alert_rule_test:
      - { alertname: RefloatSourceDown, eval_time: 14m, exp_alerts: [] }
      - alertname: RefloatSourceDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: { source: redis, severity: critical }
            exp_annotations:
              summary: "No replica of Refloat can read redis."

  - name: silence alerts
    interval: 1m
    input_series:
      - series: 'refloat_source_up{source="redis"}'
        values: 1+0x9 stale
    alert_rule_test:
      - { alertname: RefloatDown, eval_time: 14m, exp_alerts: [] }
      - alertname: RefloatDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: "Prometheus gets no metrics from Refloat, so none of its other alerts can fire."
