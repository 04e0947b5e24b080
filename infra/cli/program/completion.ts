import type { Command, Option } from "commander";
import type { Kind } from "../../../shared/kube/kube-client.ts";
import { postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import { print } from "../terminal/output.ts";
import { withCommandFirst } from "./invocation.ts";

export const SHELLS = ["bash", "zsh", "fish"] as const;

const FILE_OPTIONS = ["--kubeconfig", "--into", "--key-file"];
/** The last line of an answer, in kubectl's plugin protocol. */
const DIRECTIVE = { files: ":0", noFiles: ":4" };

const SCRIPTS: Record<(typeof SHELLS)[number], string> = {
  bash: `_refloat() {
  local lines
  mapfile -t lines < <(refloat __complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
  [[ \${lines[*]: -1} == :0 ]] && compopt -o default
  COMPREPLY=("\${lines[@]:0:\${#lines[@]}-1}")
}
complete -F _refloat refloat
`,
  zsh: `#compdef refloat
_refloat() {
  local -a lines
  lines=("\${(@f)$(refloat __complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null)}")
  if [[ \${lines[-1]} == :0 ]]; then _files; else compadd -- "\${(@)lines[1,-2]}"; fi
}
compdef _refloat refloat
`,
  fish: `function __refloat
  set -l current (commandline -ct)
  set -l words (commandline -opc)
  set -l lines (refloat __complete -- $words[2..] "$current" 2>/dev/null)
  test "$lines[-1]" = :0; and __fish_complete_path "$current"
  string match -v -- ':*' $lines
end
complete -c refloat -f -a '(__refloat)'
`,
};

export function printScript(shell: keyof typeof SCRIPTS): void {
  process.stdout.write(SCRIPTS[shell]);
}

/** Prints what may stand in place of the last word. */
export async function complete(program: Command, words: string[]): Promise<void> {
  const partial = words.at(-1) ?? "";
  const before = words.slice(0, -1);
  if (FILE_OPTIONS.includes(before.at(-1) ?? "")) return print(DIRECTIVE.files);
  // A completion that cannot reach the API server offers nothing, and must not print into the prompt.
  const candidates = await candidatesFor(program, before, partial).catch(() => []);
  const safe = candidates.filter((word) => word.startsWith(partial) && /^[\w@.:/=+-]+$/.test(word));
  print(...new Set(safe), DIRECTIVE.noFiles);
}

async function candidatesFor(program: Command, before: string[], partial: string): Promise<string[]> {
  const [name, ...rest] = withCommandFirst(before);
  const command = program.commands.find((one) => one.name() === name);
  const help = program.createHelp();
  const last = before.at(-1);
  const names = (kinds: Parameters<typeof namesOf>[0]): Promise<string[]> => namesOf(kinds, before);
  if (last === "-n" || last === "--namespace") return names("namespaces");
  if (!command) return help.visibleCommands(program).map((one) => one.name());

  const optionOf = (word?: string): Option | undefined =>
    command.options.find(({ short, long, required }) => required && word && (word === short || word === long));
  const option = optionOf(last);
  if (option?.long === "--backup") return names("backups");
  if (option?.long === "--from") return names("databases");
  if (option) return option.argChoices ?? (option.long === "--to" && name === "restore" ? ["latest"] : []);
  if (partial.startsWith("-")) return help.visibleOptions(command).flatMap(({ long }) => long ?? []);
  const [argument] = command.registeredArguments;
  if (!argument || rest.some((word, at) => !word.startsWith("-") && !optionOf(rest[at - 1]))) return [];
  if (argument.argChoices) return argument.argChoices;
  if (name === "logs") return names("operations");
  if (name === "upgrade") return names("postgres");
  if (argument.name() === "cluster") return names("databases");
  return ["database", "name"].includes(argument.name()) ? names("databases") : [];
}

async function namesOf(
  what: "namespaces" | "backups" | "operations" | "postgres" | "databases",
  words: string[],
): Promise<string[]> {
  const apart = words.flatMap((word) => (word.startsWith("--") ? word.split("=") : word));
  const given = (...flags: string[]): string | undefined =>
    apart.findLast((_, at) => flags.includes(apart[at - 1] ?? ""));
  const [{ openSession }, { namespaceKind }, { BACKUP_KINDS }, { OPERATION_KINDS }, { DATABASE_KINDS, selectorFor }] =
    await Promise.all([
      import("../session.ts"),
      import("../../../shared/resources/core.ts"),
      import("../../../shared/resources/operations/backup.ts"),
      import("../../../shared/resources/operations/operation-kinds.ts"),
      import("../../../shared/api/database-view.ts"),
    ]);
  const kinds: Record<typeof what, readonly Kind[]> = {
    namespaces: [namespaceKind],
    backups: BACKUP_KINDS,
    operations: [...DATABASE_KINDS, ...OPERATION_KINDS],

    postgres: [postgresClusterKind],
    databases: DATABASE_KINDS,
  };
  const { kube, scope } = openSession({
    namespace: given("-n", "--namespace"),
    context: given("--context"),
    kubeconfig: given("--kubeconfig"),
  });
  const lists = await Promise.all(
    kinds[what].map((kind) =>
      kube.list(kind, what === "namespaces" ? {} : { ...scope, labelSelector: selectorFor(kind) }).catch(() => []),
    ),
  );
  return lists.flat().map(({ metadata }) => metadata.name);
}
