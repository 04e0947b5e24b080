import type { Command } from "commander";
import { defineCommand, exiting } from "./define-command.ts";
import { CLUSTER } from "./help-words.ts";
import { notEmpty, wholeNumber } from "./option-values.ts";

export function addAccidentCommands(program: Command): void {
  defineCommand(program, "find", "search the archived binlogs or WAL for DDL and large changes", [
    "cluster1 --table shop.orders --since 2h",
    'cluster1 --since "2026-03-01 02:00" --until "2026-03-01 03:00" --min-rows 1',
  ])
    .argument("<cluster>", CLUSTER)
    .option(
      "--table <name>",
      "only DATABASE.TABLE, TABLE in any database, or DATABASE.*; PostgreSQL: [[DATABASE.]SCHEMA.]TABLE",
      notEmpty,
    )
    .option("--since <time>", "a time in UTC, or a duration before now", "2h")
    .option("--until <time>", "the same, for the other end")
    .option("--min-rows <count>", "list a transaction that changes this many rows (default: 100)", wholeNumber)
    .option("--limit <count>", "list at most this many, newest first (default: 50)", wholeNumber)
    .action(exiting(async (name, options) => (await import("../commands/find.ts")).find(name, options)));
}
