#!/usr/bin/env node
import { Argument, Command, Option } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { messageOf } from "../../shared/errors.ts";
import { complete, printScript, SHELLS } from "./program/completion.ts";
import { addDatabaseCommands } from "./program/database-commands.ts";
import { argumentsOf, commandName } from "./program/invocation.ts";
import { duration, notEmpty } from "./program/option-values.ts";

// Each command is imported when it is run, so that none pays for the others' libraries.
const program = new Command(commandName())
  .description("Backups, point-in-time restores and major upgrades for databases on Kubernetes")
  .version(manifest.version)
  .showHelpAfterError(`Run \`${commandName()} help\` for usage.`)
  .addHelpText("after", `\nA table is gone? Start with: ${commandName()} find CLUSTER --table DATABASE.TABLE`);

addDatabaseCommands(program);

program
  .command("sql")
  .description("open a client on a database, or on a read-only copy of its past, or run the SQL piped in")
  .argument("<name>", "a PerconaXtraDBCluster, a PostgresCluster or a protected StatefulSet")
  .option("-n, --namespace <namespace>", "its namespace, if not `default`; for a copy, if not the context's")
  .addOption(new Option("--engine <engine>", "where both kinds have that name").choices(["mysql", "postgres"]))
  .option(
    "--at <point>",
    'a copy as of a time in UTC, a duration before now, "latest", or just before a transaction',
    notEmpty,
  )
  .addOption(new Option("--point <name>", "PostgreSQL: a copy as of this named restore point").conflicts("at"))
  .option("--backup <name>", "start the copy from this backup; alone, open it as it is", notEmpty)
  .option("--timeline <id>", "the copy's history, where an earlier restore has left several", notEmpty)
  .addOption(
    new Option("--upgrade", "PostgreSQL: a copy on the new version, while an online upgrade is held").conflicts([
      "at",
      "point",
      "backup",
      "timeline",
    ]),
  )
  .option("--idle <duration>", "remove the copy after so long without use (default: 15m)", duration)
  .option("--context <name>", "for a copy: the kubeconfig's context, if not its current one", notEmpty)
  .option("--kubeconfig <file>", "for a copy: in place of KUBECONFIG and ~/.kube/config", notEmpty)
  .action(async (name, options) => (await import("./commands/sql.ts")).sql(name, options));

program
  .command("functions")
  .description("queue work, and serve the API, the dashboard and metrics")
  .action(async () => (await import("./processes/functions.ts")).functions());

program
  .command("worker")
  .description("run the workflows for queued work")
  .option("--drain", "exit once no job is waiting, active or due")
  .action(async (options) => (await import("./processes/worker.ts")).worker(options));

program
  .command("install-agent")
  .description("copy the agent, with Node and its libraries, to where a database's container can run it")
  .argument("<dir>", "the folder to fill")
  .action(async (dir) => (await import("../image/install-agent.ts")).installAgent(import.meta.dirname, dir));

program
  .command("start")
  .description("run the embedded stack in $REFLOAT_HOME until SIGINT or SIGTERM")
  .action(async () => (await import("./processes/start.ts")).start());

program
  .command("stop")
  .description("stop the embedded stack in $REFLOAT_HOME, or what a killed one left running")
  .action(async () => (await import("./processes/stop.ts")).stop());

program
  .command("demo")
  .description("back up, restore and upgrade on a throw-away stack")
  .action(async () => (await import("./processes/demo.ts")).demo());

program
  .command("completion")
  .description("print a shell's completion script, as for: source <(refloat completion bash)")
  .addArgument(new Argument("<shell>").choices(SHELLS))
  .action(printScript);

program
  .command("__complete", { hidden: true })
  .argument("[words...]")
  .action((words) => complete(program, words));

try {
  await program.parseAsync(argumentsOf(process.argv), { from: "user" });
} catch (error) {
  console.error(`refloat: ${messageOf(error)}`);
  process.exitCode = 1;
}
// Idle connections would hold a finished command open. The callback waits for what is still to be written.
process.stderr.write("", () => process.stdout.write("", () => process.exit()));
