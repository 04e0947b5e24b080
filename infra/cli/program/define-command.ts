import { type Command, Option } from "commander";
import { codeOf, messageOf } from "../../../shared/errors.ts";
import { remark } from "../terminal/output.ts";
import { badUsage, EXIT, type ExitCode, exitCodeOf } from "./exit-codes.ts";
import { commandName, isUrl } from "./invocation.ts";
import { duration, notEmpty, repeated } from "./option-values.ts";

/** A command that works on the Kubernetes API or on a bucket. Its action returns its exit code. */
export function defineCommand(program: Command, name: string, summary: string, examples: string[]): Command {
  return program
    .command(name)
    .helpGroup("Commands for a database:")
    .description(summary)
    .exitOverride(({ exitCode }) => process.exit(exitCode && EXIT.usage))
    .showHelpAfterError(`Run \`${commandName()} ${name} --help\` for usage.`)
    .addHelpText(
      "after",
      ["\nExamples:", ...examples.map((line) => `  ${commandName()} ${name} ${line}`.trimEnd())].join("\n"),
    )
    .option("-n, --namespace <namespace>", "the namespace, if not the context's", notEmpty)
    .option("--context <name>", "the kubeconfig's context, if not its current one", notEmpty)
    .option("--kubeconfig <file>", "in place of KUBECONFIG and ~/.kube/config", notEmpty)
    .addOption(new Option("-o, --output <format>", "print the result for a program").choices(["json", "yaml"]));
}

export function withOperationOptions(command: Command): Command {
  return command
    .option("--name <name>", "the name of the object that is created", notEmpty)
    .option("--dry-run", "show what would be done, and change nothing")
    .option("-y, --yes", "do not ask")
    .option("--no-wait", "return once the object is created")
    .option("--timeout <duration>", "stop waiting after so long; the operation goes on", duration);
}

export function withBucketOptions(command: Command): Command {
  return withVersionOptions(command)
    .option("--cluster <name>", "with a URL: only this database, as NAME or NAMESPACE/NAME", notEmpty)
    .option("--binlogs <url>", "with a URL: where the binlogs are, if elsewhere", notEmpty)
    .option("--key-file <file>", "with a URL: a file that holds an encryption key (may be repeated)", repeated);
}

export function withVersionOptions(command: Command): Command {
  return command
    .option("--versions", "with a URL: also read what has been deleted or overwritten, from the bucket's versions")
    .option("--versions-before <time>", "the same, without whatever was written from that time on", notEmpty);
}

/** Turns what an action returns or throws into the process's exit code. */
export function exiting<Args extends unknown[]>(
  action: (...args: Args) => Promise<ExitCode>,
): (...args: Args) => Promise<void> {
  return async (...args) => {
    process.stdout.on("error", (error) => {
      // `| head` is no failure, but a full disk under `export --file - > FILE` is.
      if (codeOf(error) === "EPIPE") process.exit();
      remark(`refloat: Cannot write the output: ${messageOf(error)}`);
      process.exit(EXIT.failed);
    });
    try {
      process.exitCode = await action(...args);
    } catch (error) {
      remark(`refloat: ${messageOf(error)}`);
      process.exitCode = exitCodeOf(error);
    }
  };
}

/** Whether the argument is a bucket's URL. An option that would have no effect with it, or without, is refused. */
export function usesBucket(source: string | undefined, command: Command): source is string {
  const forUrls = ["--cluster", "--binlogs", "--key-file", "--versions", "--versions-before"];
  const forClusters = [
    "--namespace",
    "--all-namespaces",
    "--context",
    "--kubeconfig",
    "--name",
    "--no-wait",
    "--timeout",
  ];
  const unfit = isUrl(source) ? forClusters : forUrls;
  const given = command.options.find(
    (option) => unfit.includes(option.long ?? "") && command.getOptionValueSource(option.attributeName()) === "cli",
  );
  if (!given) return isUrl(source);
  throw badUsage(
    `${given.long} has no effect with ${isUrl(source) ? "a bucket's URL" : "a cluster's name"}. Leave it out.`,
  );
}
