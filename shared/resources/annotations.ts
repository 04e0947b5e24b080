/** On a PGUpgrade: "true" lets Refloat stop and start the cluster itself. */
export const DRIVE = "refloat.dev/drive";

/** On a restore: the timeline to follow, where the target alone does not tell. */
export const TIMELINE = "refloat.dev/timeline";

/** On an operation: a copy of its step and notes, as JSON. Upstream's CRDs would prune them from status. */
export const PROGRESS = "refloat.dev/progress";

/** On a database: `KIND/NAME` of the operation that has stopped it, which its events then wake. */
export const OPERATION = "refloat.dev/operation";
/** On a database, as KIND/NAME: that operation has its files to itself, so no member may run, whatever the spec says. */
export const KEEP_STOPPED = "refloat.dev/keep-stopped";

/** On a cluster: run member 0 alone, as a new Galera cluster, and leave the other volumes as they are. */
export const FIRST_MEMBER_ONLY = "refloat.dev/first-member-only";

/** On an operation: who asked for it through the API. */
export const REQUESTED_BY = "refloat.dev/requested-by";

/** On an operation: a digest of the API request that made it, which tells a repeat from another request. */
export const REQUEST_DIGEST = "refloat.dev/request-digest";

/** A label on an operation: a digest of the caller and the idempotency key that it was created with. */
export const IDEMPOTENCY_LABEL = "refloat.dev/idempotency-key";

/** On a cluster: "true" lets Refloat replace the StatefulSet that Percona's operator made. */
export const ADOPT = "refloat.dev/adopt";

/** Keeps a deleted operation until it has cleaned up after itself. */
export const CLEANUP_FINALIZER = "refloat.dev/cleanup";

/** On a PostgresCluster: the name of the one PGUpgrade that may upgrade it. */
export const ALLOW_UPGRADE = "postgres-operator.crunchydata.com/allow-upgrade";

/** On an upgrade, in place of `spec.toPostgresImage`, which Crunchy's newer CRDs prune. */
export const TO_POSTGRES_IMAGE = "refloat.dev/to-postgres-image";

/** On a plain StatefulSet, in place of ALLOW_UPGRADE: the name of the one Upgrade that may upgrade it. */
export const OWN_ALLOW_UPGRADE = "refloat.dev/allow-upgrade";

/** On a database that permits an upgrade: `NAME/DIGEST` of the object and request that the permission went to, `NAME/used`, or after a success `NAME/done`. */
export const PERMITTED = "refloat.dev/permitted";

/** On a Secret: more endpoints, separated by commas, that a restore's own spec may send it to. */
export const ENDPOINTS = "refloat.dev/endpoints";

/** On a PersistentVolumeClaim: "true" lets a restore's own spec name it as a backup. */
export const HOLDS_BACKUP = "refloat.dev/holds-backup";

/** On a plain StatefulSet: the major version that its last upgrade left its data at. */
export const POSTGRES_VERSION = "refloat.dev/postgres-version";

/** A label on a Job, StatefulSet or Pod: the queue that its changes wake. */
export const QUEUE_LABEL = "refloat.dev/queue";

/** Beside QUEUE_LABEL: `KIND/NAME` of the object to wake, in the same namespace. */
export const WAKE = "refloat.dev/wake";

/** On any object: `UID/GENERATION` of the spec whose unserved fields were last warned of. */
export const WARNED = "refloat.dev/warned";

/** On a database's Lease: `KIND/NAME` of the operation whose uid holds it. */
export const HOLDER = "refloat.dev/holder";

/** On a backup, a restore or a drill: a Secret that holds keys for what it reads. */
export const ENCRYPTION_SECRET = "refloat.dev/encryption-secret";

/** On a restore, a drill, an undo, a backup or a database: "true" accepts plain data where encrypted data was stored. */
export const ALLOW_UNENCRYPTED = "refloat.dev/allow-unencrypted";

/** On a backup: the destination that `refloat import` made it for. No worker takes it, and retention leaves its data. */
export const IMPORTED = "refloat.dev/imported";
/** On a Backup that stands for a snapshot: the upgrade, as KIND/NAME, that stored it. */
export const SNAPSHOT_OF = "refloat.dev/snapshot-of";

/** On a finished backup: its database, timeline and GTID position, as JSON, so that no manifest need be read. */
export const BACKUP_POINT = "refloat.dev/backup-point";

/** On a finished backup: the full backup that it goes back to, and what has been stored since, as JSON. */
export const BACKUP_CHAIN = "refloat.dev/backup-chain";

/** On one of Percona's backups, in place of `spec.type`, which its CRD prunes. */
export const BACKUP_TYPE = "refloat.dev/backup-type";

/** On a cluster: the reason for which its binlogs are not being archived, for as long as that lasts. */
export const ARCHIVE_PROBLEM = "refloat.dev/archive-problem";

/** On a restore, with any value: replay past gaps in the binlog archive. */
export const UNSAFE_PITR = "percona.com/unsafe-pitr";

/** On a cluster: how its last restore began a timeline, as JSON. Its archiver records that if the restore could not. */
export const TIMELINE_ORIGIN = "refloat.dev/timeline-origin";

/** On a cluster: the same record for each earlier restore, newest first. */
export const EARLIER_ORIGINS = "refloat.dev/earlier-origins";

/** On a cluster: the timeline that its server last said it was on, as JSON. */
export const SERVER_TIMELINE = "refloat.dev/server-timeline";

/** On a cluster: what its storages were last found to restore of its live data, as JSON. */
export const COVERAGE = "refloat.dev/coverage";

/** On a cluster: timelines that it left other than by a restore and that a person has given up, comma-separated. */
export const RELEASE = "refloat.dev/release";

/** On a restore: the timeline that the database was on when it was planned. If that has changed, it is refused. */
export const PLANNED_ON = "refloat.dev/planned-on";

/** On a Backup: that it holds the data which a restore replaced, as JSON. */
export const SAFETY_BACKUP = "refloat.dev/safety-backup";

/** On a backup, or a cluster restored from another's: the storages that binlogs have gone to since, as JSON. */
export const ARCHIVED_TO = "refloat.dev/archived-to";

/** On a paused cluster: archive all that its members' files hold, and then put this value in the archive's head. */
export const DRAIN = "refloat.dev/drain";

/** On a backup: how restores from it have failed, as JSON. */
export const RESTORE_FAULT = "refloat.dev/restore-fault";

/** On the watcher's Lease: how well Refloat keeps up, as JSON. */
export const LIVENESS = "refloat.dev/liveness";

/** On a database: how well it is protected, as JSON. Upstream's CRDs would prune that from status. */
export const PROTECTION = "refloat.dev/protection";

/** On a cluster or a BackupPolicy: how far each of its schedules has run, as JSON. It outlasts pruned backups. */
export const TICKS = "refloat.dev/ticks";

/** On a scheduled backup or drill: the time that it was due. */
export const TICK = "refloat.dev/tick";

/** On a scheduled backup or drill that makes up for missed runs: when the first of them was due. */
export const MISSED_SINCE = "refloat.dev/missed-since";

/** A label on a Backup or a Drill: the schedule of a BackupPolicy that made it. */
export const SCHEDULE_LABEL = "refloat.dev/schedule";

/** On a backup: what its last drill found, as JSON. */
export const DRILLED = "refloat.dev/drilled";

/** On a backup: what its last verify found, as JSON. */
export const VERIFIED = "refloat.dev/verified";

/** On a backup: retention has let its binlogs go, so it restores only to its own point. */
export const BINLOGS_EXPIRED = "refloat.dev/binlogs-expired";

/** On a backup: deleting it deletes its stored objects. Upstream's newer spelling first. */
export const DELETE_FINALIZERS = ["percona.com/delete-backup", "delete-s3-backup"] as const;

/** On a backup, a drill or an upgrade, with any value: retention keeps it, or the upgrade's snapshot. */
export const HOLD = "refloat.dev/hold";

/** On an upgrade: "true" runs only the online checks. */
export const DRY_RUN = "refloat.dev/dry-run";

/** On an upgrade: what its rehearsal found, as JSON. */
export const REHEARSAL = "refloat.dev/rehearsal";

/** On an upgrade: the checks, separated by commas, whose risks its author accepts. */
export const ACCEPT = "refloat.dev/accept";

/** A label on a StatefulSet that runs MySQL and has a BackupPolicy. Only those with it are watched. */
export const PROTECTED_LABEL = "refloat.dev/protected";

/** On such a StatefulSet: what its servers last reported, and its sizes while it last ran, as JSON. */
export const LAST_SEEN = "refloat.dev/last-seen";

/** On such a StatefulSet: how it ran before a restore scaled it down, as JSON. */
export const SCALED_DOWN = "refloat.dev/scaled-down";

/** On a backup or a restore: "all" reads through the bucket's versions, and a time only those from before it. */
export const VERSIONS = "refloat.dev/versions";

/** On a restore: "true" makes the data a clone's, whose scheduled events are all off. */
export const AS_CLONE = "refloat.dev/as-clone";

/** On a database whose servers have a slot for the archive: how to reach them once its policy is gone, as JSON. */
export const LOG_HELD = "refloat.dev/log-held";

/** On a backup, a restore or a drill of PostgreSQL: "postgres". A StatefulSet's kind does not tell. */
export const ENGINE = "refloat.dev/engine";
