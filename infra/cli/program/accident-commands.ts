import { type Command, Option } from "commander";
import { defineCommand, exiting, withOperationOptions } from "./define-command.ts";
import { CLUSTER, GTID } from "./help-words.ts";
import { notEmpty, wholeNumber } from "./option-values.ts";

const TIMELINE = "the history that it lies on, where a restore has given its number again";

export function addAccidentCommands(program: Command): void {
  defineCommand(program, "find", "search the archived binlogs or WAL for DDL and large changes", [
    "cluster1 --table shop.orders --since 2h",
    "cluster1 --table shop.customer --key 5",
    'cluster1 --since "2026-03-01 02:00" --until "2026-03-01 03:00" --min-rows 1',
  ])
    .argument("<cluster>", CLUSTER)
    .option(
      "--table <name>",
      "only DATABASE.TABLE, TABLE in any database, or DATABASE.*; PostgreSQL: [[DATABASE.]SCHEMA.]TABLE",
      notEmpty,
    )
    .addOption(
      new Option(
        "--key <value>",
        "only changes of the row with this primary key; commas between its columns",
      ).conflicts("minRows"),
    )
    .option("--since <time>", "a time in UTC, or a duration before now", "2h")
    .option("--until <time>", "the same, for the other end")
    .option("--min-rows <count>", "list a transaction that changes this many rows (default: 100)", wholeNumber)
    .option("--limit <count>", "list at most this many, newest first (default: 50)", wholeNumber)
    .action(exiting(async (name, options) => (await import("../commands/find.ts")).find(name, options)));

  defineCommand(program, "show", "show a transaction's rows before and after, or an undo's conflicts", [
    `cluster1 ${GTID}`,
    "cluster1 undo/NAME",
  ])
    .argument("<cluster>", CLUSTER)
    .argument("<gtid>", "a transaction, as `find` lists it, or undo/NAME")
    .option("--table <name>", "only rows of DATABASE.TABLE, TABLE in any database, or DATABASE.*", notEmpty)
    .option("--limit <count>", "show at most this many rows (default: 100, and all conflicts)", wholeNumber)
    .option("--timeline <id>", TIMELINE, notEmpty)
    .action(
      exiting(async (name, gtid, options) => (await import("../commands/show.ts")).showCommand(name, gtid, options)),
    );

  const undo = defineCommand(program, "undo", "reverse transactions while the database serves, and keep later writes", [
    `cluster1 ${GTID}`,
    `cluster1 ${GTID} --on-conflict leave --yes`,
    `cluster1 ${GTID} --sql > undo.sql`,
  ]);
  withOperationOptions(undo)
    .argument("<cluster>", CLUSTER)
    .argument("<gtids...>", "the transactions, each as a GTID or a set")
    .addOption(
      new Option("--on-conflict <choice>", "what to do about rows that were changed since")
        .choices(["refuse", "leave", "overwrite"])
        .default("refuse"),
    )
    .addOption(new Option("--sql", "print the statements, and change nothing").conflicts(["output", "wait", "name"]))
    .option("--timeline <id>", TIMELINE, notEmpty)
    .action(exiting(async (name, gtids, options) => (await import("../commands/undo.ts")).undo(name, gtids, options)));
}
