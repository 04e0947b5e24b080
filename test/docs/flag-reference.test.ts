import { Command, type Option } from "commander";
import { beforeAll, expect, test, vi } from "vitest";
import { codeBlocks, PAGES, readPage, table } from "./markdown.ts";

const PAGE = "docs/command-line.md";
const HEADING = "\n## Flags\n";
const NOTICE =
  "<!-- From here on, `npm run test:unit -- test/docs --update` writes this page from the commands' definitions. -->";
/** The help group that `defineCommand` gives. */
const FOR_A_DATABASE = "Commands for a database:";

let program: Command;

// The entry file parses its arguments as it is imported, and then exits. A parse that never ends yields its commands.
beforeAll(async () => {
  program = await new Promise((resolve, reject) => {
    vi.spyOn(Command.prototype, "parseAsync").mockImplementation(function (this: Command) {
      resolve(this);
      return new Promise(() => {});
    });
    import("../../infra/cli/main.ts").catch(reject);
  });
});

const capitalized = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);
const code = (word: string) => `\`${word}\``;

function meaningOf(entry: Pick<Option, "description" | "argChoices" | "defaultValue"> & { mandatory?: boolean }) {
  return [
    capitalized(entry.description),
    entry.argChoices && `One of ${entry.argChoices.map(code).join(", ")}`,
    entry.defaultValue !== undefined && `Default: ${code(entry.defaultValue)}`,
    entry.mandatory && "Required",
  ]
    .filter(Boolean)
    .join(". ");
}

const rowOf = (option: Option) => [code(option.flags), meaningOf(option)];

/** Commander keeps them only as text to print after the help. */
function examplesOf(command: Command): string[] {
  let help = "";
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  return help.split("\nExamples:\n")[1]?.match(/\S.*/g) ?? [];
}

function sectionOf(command: Command, shared: Option[]): string {
  const usage = command.registeredArguments.map((one) => (one.required ? `<${one.name()}>` : `[${one.name()}]`));
  const own = command.options.filter(({ flags }) => !shared.some((option) => option.flags === flags));
  const rows = [...command.registeredArguments.map((one, at) => [code(usage[at]), meaningOf(one)]), ...own.map(rowOf)];
  const examples = examplesOf(command);
  return [
    `### refloat ${command.name()}`,
    `${capitalized(command.description()).replace(/source <.*/, code)}.`,
    examples.length > 0 && ["```sh", ...examples, "```"].join("\n"),
    rows.length > 0 && table(["Argument or flag", "Meaning"], rows),
  ]
    .filter(Boolean)
    .join("\n\n");
}

test("the reference of flags is what the commands define", async () => {
  const commands = program.createHelp().visibleCommands(program);
  const forDatabases = commands.filter((command) => command.helpGroup() === FOR_A_DATABASE);
  const others = commands.filter((command) => !forDatabases.includes(command) && command.name() !== "help");
  const shared = forDatabases[0].options.filter(({ flags }) =>
    forDatabases.every(({ options }) => options.some((option) => option.flags === flags)),
  );
  const range = [forDatabases[0], forDatabases.at(-1)].map((command) => code(command?.name() ?? "")).join(" to ");
  const reference = [
    NOTICE,
    `\`refloat --version\` prints the version. Each command from ${range} also takes these:`,
    table(["Flag", "Meaning"], shared.map(rowOf)),
    ...forDatabases.map((command) => sectionOf(command, shared)),
    ...others.map((command) => sectionOf(command, [])),
  ];
  const [prose] = readPage(PAGE).split(HEADING);
  await expect(`${prose}${HEADING}\n${reference.join("\n\n")}\n`).toMatchFileSnapshot(`../../${PAGE}`);
});

test("every refloat command in a code block exists, and has the flags that it is given", () => {
  const lines = PAGES.flatMap((page) =>
    codeBlocks(readPage(page), "sh", "shell", "console").flatMap(
      (block) => block.match(/(?<=^ *|[$|] )refloat [^#|\n]+/gm) ?? [],
    ),
  );
  const wrong = lines.filter((line) => {
    const [, name, ...words] = line.split(/ +/);
    const known = program.commands.find((one) => one.name() === name)?.options.flatMap((one) => [one.short, one.long]);
    return !known || words.some((word) => /^--?[a-z]/i.test(word) && !known.includes(word));
  });
  expect(lines).toContain("refloat restore cluster1 --undo");
  expect(wrong).toEqual([]);
});
