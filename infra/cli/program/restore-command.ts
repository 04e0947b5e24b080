import { type Command, Option } from "commander";
import { defineCommand, exiting, usesBucket, withBucketOptions, withOperationOptions } from "./define-command.ts";
import { badUsage } from "./exit-codes.ts";
import { BEFORE, CLUSTER_OR_URL, GTID, POINT } from "./help-words.ts";
import { notEmpty, repeated } from "./option-values.ts";

export function addRestore(program: Command): void {
  const restore = defineCommand(
    program,
    "restore",
    "restore a database, some of its tables, or a folder, to a point in time",
    [
      `cluster1 --before ${GTID}`,
      `cluster1 --before ${GTID} --table shop.orders`,
      `cluster1 --before ${GTID} --table shop.orders --replace`,
      `cluster1 --before ${GTID} --schema shop`,
      'cluster1 --to "2026-03-01 12:00:00" --dry-run',
      "cluster1 --undo",
      "hippo --before 1234 --table public.orders",
      "s3://backups --to latest --into ./data",
    ],
  )
    .argument("<cluster>", CLUSTER_OR_URL)
    .addOption(
      new Option("--to <time>", 'a time in UTC, a duration before now, an LSN, or "latest"').conflicts([
        "before",
        "point",
        "skip",
      ]),
    )
    .addOption(new Option("--before <gtid>", BEFORE).conflicts(["point", "skip"]))
    .addOption(new Option("--point <name>", POINT).conflicts("skip"))
    .option("--skip <gtids>", "go to the latest transaction, but leave these out")
    .addOption(
      new Option("--undo", "go back to the data that the last restore replaced").conflicts([
        "to",
        "before",
        "point",
        "skip",
        "backup",
        "timeline",
        "from",
      ]),
    )
    .option("--backup <name>", "start from this backup; alone, restore it as it is", notEmpty)
    .option("--timeline <id>", "the history to follow, where an earlier restore has left several", notEmpty)
    .option(
      "--table <name[=new]>",
      "bring back only DATABASE.TABLE, as TABLE_restored or NEW (may be repeated)",
      repeated,
    )
    .option(
      "--schema <name[=new]>",
      "the same for a whole schema; on MySQL, one that is gone keeps its name (may be repeated)",
      repeated,
    )
    .option("--replace", "MySQL: put each table or schema in place of the live one, which is kept aside")
    .option("--database <name[=new]>", "PostgreSQL: the same for a whole database", notEmpty)
    .option("--from <cluster>", "use another cluster's backups", notEmpty)
    .addOption(
      new Option("--into <dir>", "make a data folder on this machine, and touch no database")
        .argParser(notEmpty)
        .conflicts(["table", "schema", "replace", "database", "from", "name", "wait", "timeout"]),
    );
  withBucketOptions(withOperationOptions(restore)).action(
    exiting(async (source, options, command) => {
      const fromBucket = usesBucket(source, command);
      if (options.into) return (await import("../bucket/restore-folder.ts")).restoreFolder(source, options);
      if (fromBucket) throw badUsage("From a URL, give --into DIR. To restore into a cluster, `import` the URL first.");
      return (await import("../commands/restore.ts")).restore(source, options);
    }),
  );
}
