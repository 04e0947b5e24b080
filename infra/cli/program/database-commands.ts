import { type Command, Option } from "commander";
import { addAccidentCommands } from "./accident-commands.ts";
import {
  defineCommand,
  exiting,
  usesBucket,
  withBucketOptions,
  withOperationOptions,
  withVersionOptions,
} from "./define-command.ts";
import { BEFORE, CLUSTER, CLUSTER_OR_URL, POINT } from "./help-words.ts";
import { duration, notEmpty, repeated, wholeNumber } from "./option-values.ts";
import { addRestore } from "./restore-command.ts";

export function addDatabaseCommands(program: Command): void {
  defineCommand(program, "status", "show how well each database is protected, and what is running", ["-A", "cluster1"])
    .argument("[database]", "only this one, with its recent operations")
    .option("-A, --all-namespaces", "look in every namespace")
    .option("--check", "exit with 1 if a database is in trouble, or its protection is unknown")
    .action(exiting(async (name, options) => (await import("../commands/status.ts")).status(name, options)));

  addAccidentCommands(program);
  addRestore(program);
  addClone(program);
  addProtect(program);

  withOperationOptions(
    defineCommand(program, "backup", "take a backup now", [
      "cluster1",
      "cluster1 --incremental",
      "cluster1 --storage azure --no-wait",
    ]),
  )
    .argument("<cluster>", CLUSTER)
    .option("--storage <name>", "one of its storages; by default that of its schedule, or of its binlogs", notEmpty)
    .option("--full", "store every page, as one stream that stock tools open; the default")
    .option("--incremental", "store only the pages that the storage's last backup lacks")
    .action(exiting(async (name, options) => (await import("../commands/backup.ts")).backup(name, options)));

  withBucketOptions(
    defineCommand(program, "list", "list backups, and the times that they restore to", [
      "cluster1",
      "-A",
      "s3://backups",
    ]),
  )
    .argument("[cluster]", CLUSTER_OR_URL)
    .option("-A, --all-namespaces", "look in every namespace")
    .action(
      exiting(async (source, options, command) =>
        usesBucket(source, command)
          ? (await import("../bucket/list-bucket.ts")).listBucket(source, options)
          : (await import("../commands/list.ts")).list(source, options),
      ),
    );

  withOperationOptions(
    defineCommand(program, "drill", "restore a backup on the side, and run the policy's checks on it", ["cluster1"]),
  )
    .argument("<cluster>", CLUSTER)
    .option("--backup <name>", "by default the newest that leads to the live data", notEmpty)
    .action(exiting(async (name, options) => (await import("../commands/drill.ts")).drill(name, options, "Restore")));

  const verify = defineCommand(program, "verify", "read what is stored against its checksums", [
    "cluster1",
    "s3://backups --key-file backup.key",
  ]);
  withBucketOptions(withOperationOptions(verify))
    .argument("<cluster>", CLUSTER_OR_URL)
    .option("--backup <name>", "by default a cluster's newest, or all that a bucket holds with their binlogs", notEmpty)
    .action(
      exiting(async (source, options, command) =>
        usesBucket(source, command)
          ? (await import("../bucket/verify-bucket.ts")).verifyBucket(source, options)
          : (await import("../commands/drill.ts")).drill(source, options, "Verify"),
      ),
    );

  const upgrade = defineCommand(program, "upgrade", "rehearse, make or undo a major upgrade of PostgreSQL", [
    "hippo --to 18 --rehearse",
    "hippo --to 18",
    "hippo --to 18 --online --hold",
    "hippo --approve",
    "hippo --undo",
  ]);
  withOperationOptions(upgrade)
    .argument("<database>", "a PostgresCluster, or a StatefulSet that has a BackupPolicy")
    .option("--to <version>", "the major version to go to", wholeNumber)
    .option("--from <version>", "the major version that a StatefulSet runs now", wholeNumber)
    .option("--rehearse", "only run the checks, while the database keeps serving")
    .addOption(
      new Option("--undo", "go back to the snapshot of its last upgrade").conflicts(["to", "rehearse", "online"]),
    )
    .option("--online", "upgrade a copy while the database serves, and swap it in with one restart")
    .addOption(
      new Option("--hold", "with --online: wait before the swap, for --approve or --cancel").conflicts("rehearse"),
    )
    .option("--pgbouncer <host:port>", "with --online: a PgBouncer to pause for the swap", notEmpty)
    .option("--pgbouncer-secret <name>", "a Secret with the user and password of its admin console", notEmpty)
    .option("--max-wal <size>", "with --online: give up beyond so much WAL (default: half the free space)", notEmpty)
    .option("--catch-up-timeout <duration>", "with --online: give up if the copy lags so long (default: 1h)", notEmpty)
    .addOption(
      new Option("--approve", "let the upgrade that is held swap its copy in").conflicts([
        "to",
        "undo",
        "rehearse",
        "online",
        "cancel",
      ]),
    )
    .addOption(
      new Option("--cancel", "cancel the upgrade that is under way, if it has not stopped the database").conflicts([
        "to",
        "undo",
        "rehearse",
        "online",
      ]),
    )
    .option("--accept <check>", "go ahead despite the risk that this check found (may be repeated)", repeated)
    .option("--image <image>", "an image that holds both versions' programs", notEmpty)
    .option("--to-image <image>", "the image that the database runs afterwards", notEmpty)
    .action(exiting(async (name, options) => (await import("../commands/upgrade.ts")).upgrade(name, options)));

  defineCommand(program, "logs", "show an operation's Events, steps and task output", ["cluster1 -f", "restore/undo"])
    .argument("<operation>", "its name, KIND/NAME, or a database for its newest")
    .option("-f, --follow", "go on until it ends, and exit with 1 if it failed")
    .option("--tail <lines>", "how much of each task's output", wholeNumber, 50)
    .action(exiting(async (name, options) => (await import("../commands/logs.ts")).logs(name, options)));

  defineCommand(program, "retention", "show what retention keeps and deletes, and why; it changes nothing", [
    "cluster1",
    "cluster1 --at 7d",
  ])
    .argument("<database>", "a PerconaXtraDBCluster, a PostgresCluster or a StatefulSet")
    .option("--at <time>", "as it would be at this time in UTC, or this long from now")
    .action(exiting(async (name, options) => (await import("../commands/retention.ts")).retention(name, options)));

  const importCommand = defineCommand(program, "import", "recreate the Backup objects of a bucket's backups", [
    "s3://backups -n shop",
    "azure://backups --secret azure-credentials",
  ]);
  withVersionOptions(importCommand)
    .argument("<url>", "s3://BUCKET/PREFIX or azure://CONTAINER/PREFIX")
    .option("--cluster <name>", "only this database, as NAME or NAMESPACE/NAME", notEmpty)
    .option("--secret <name>", "the Secret with the bucket's credentials; by default it is looked for", notEmpty)
    .option("--key-secret <name>", "the Secret with the keys of encrypted backups", notEmpty)
    .option("--dry-run", "show what would be created, and change nothing")
    .option("-y, --yes", "do not ask")
    .action(exiting(async (url, options) => (await import("../bucket/import-backups.ts")).importBackups(url, options)));

  const exportCommand = defineCommand(program, "export", "write a backup as one stock tar or xbstream stream", [
    "cluster1 --file backup.xbstream",
    "s3://backups --backup NAME --file - | xbstream -x",
  ]);
  withBucketOptions(exportCommand)
    .argument("<cluster>", CLUSTER_OR_URL)
    .requiredOption("--file <name>", "a file to create, or - for standard output", notEmpty)
    .option("--backup <name>", "the newest by default", notEmpty)
    .action(
      exiting(async (source, options, command) => {
        const { exportFromBucket, exportFromCluster } = await import("../bucket/export-backup.ts");
        return usesBucket(source, command) ? exportFromBucket(source, options) : exportFromCluster(source, options);
      }),
    );

  defineCommand(program, "doctor", "try credentials, RBAC, Redis and each bucket, and name the mend", [
    "-n shop",
    "s3://backups",
  ])
    .argument("[database]", "only this one's storages, or only the bucket at a URL")
    .action(exiting(async (subject, options) => (await import("../doctor/doctor.ts")).doctor(subject, options)));

  defineCommand(program, "selftest", "play a backup, a restore and a rejoin on a throw-away cluster like this one", [
    "cluster1",
    "cluster1 --storage azure --yes > report.txt",
  ])
    .argument("<cluster>", "a PerconaXtraDBCluster, whose image, settings and storage are tried; it is only read")
    .option("--storage <name>", "one of its storages; by default that of its schedule, or of its binlogs", notEmpty)
    .option("--dry-run", "show the cluster that would be created, and change nothing")
    .option("-y, --yes", "do not ask")
    .option("--timeout <duration>", "fail, and remove everything, after so long (default: 30m)", duration)
    .action(exiting(async (name, options) => (await import("../selftest/selftest.ts")).selftest(name, options)));
}

function addProtect(program: Command): void {
  const protect = defineCommand(
    program,
    "protect",
    "check a database, write its BackupPolicy, and take the first backup",
    [
      "statefulset/mysql --storage s3://backups/shop",
      "statefulset/mysql --storage azure://backups --secret azure-credentials --dry-run",
      "pxc/cluster1 --storage s3://backups",
      "postgrescluster/hippo --storage s3://backups",
    ],
  );
  withOperationOptions(protect)
    .argument(
      "<kind/name>",
      "a StatefulSet that runs MySQL, MariaDB or PostgreSQL, a PostgresCluster, or a PerconaXtraDBCluster",
    )
    .option("--storage <url>", "s3://BUCKET[/PREFIX] or azure://CONTAINER[/PREFIX]; needed the first time", notEmpty)
    .option(
      "--secret <name>",
      "the Secret with the bucket's credentials; by default one is made from the environment's",
      notEmpty,
    )
    .option("--key-secret <name>", "encrypt with the key in this Secret", notEmpty)
    .option("--user <name>", "the account that Refloat signs in with (default: root, or postgres)", notEmpty)
    .option(
      "--password-secret <name/key>",
      "where its password is; by default the container's variables tell",
      notEmpty,
    )
    .option(
      "--authority-secret <name/key>",
      "who vouches for the server's certificate; by default a Secret that it mounts",
      notEmpty,
    )
    .option("--container <name>", "the container that runs the server", notEmpty)
    .option("--replicas <statefulset>", "another StatefulSet, whose pods are replicas (may be repeated)", repeated)
    .action(exiting(async (name, options) => (await import("../protect/protect.ts")).protect(name, options)));
}

function addClone(program: Command): void {
  const clone = defineCommand(program, "clone", "make a new database from another's history", [
    "mysql staging/mysql",
    'cluster1 yesterday --to "2026-03-01 12:00:00"',
    "s3://backups/shop shop/mysql --key-file backup.key",
  ]);
  withBucketOptions(withOperationOptions(clone))
    .argument("<cluster>", CLUSTER_OR_URL)
    .argument("<new>", "the new database, as NAME or NAMESPACE/NAME")
    .addOption(
      new Option("--to <time>", 'a time in UTC, a duration before now, an LSN, or "latest", the default').conflicts([
        "before",
        "point",
      ]),
    )
    .addOption(new Option("--before <gtid>", BEFORE).conflicts("point"))
    .option("--point <name>", POINT)
    .option("--backup <name>", "start from this backup; alone, take it as it is", notEmpty)
    .option("--timeline <id>", "the history to follow, where an earlier restore has left several", notEmpty)
    .action(exiting(async (source, name, options) => (await import("../clone/clone.ts")).clone(source, name, options)));
}
