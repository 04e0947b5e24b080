import { spawn } from "node:child_process";
import { once } from "node:events";
import { delimiter, join } from "node:path";
import { text } from "node:stream/consumers";
import { expect } from "vitest";

/** A user's shell with only these variables, and `HOME/bin` on its PATH. */
export function shellIn(home: string, variables: Record<string, string | undefined>) {
  const env = { HOME: home, PATH: join(home, "bin") + delimiter + process.env.PATH, ...variables };
  const start = (words: string[]) => spawn(words[0], words.slice(1), { cwd: home, env });

  /** Runs a line as it would be pasted, with no terminal. */
  async function run(line: string) {
    const child = start(["bash", "-c", line]);
    child.stdin.end();
    const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
    return { code, stdout, stderr };
  }

  async function ok(line: string) {
    const { code, stdout, stderr } = await run(line);
    expect(code, `${line}\n${stdout}${stderr}`).toBe(0);
    return stdout;
  }

  return {
    run,
    ok,
    /** Starts a line, and leaves its input and output to the caller. */
    start: (line: string) => start(["bash", "-c", `exec ${line}`]),
    json: async (line: string) => JSON.parse(await ok(`${line} -o json`)),

    /** Runs a line on a pseudo-terminal, and types the answer once it asks. */
    async onTerminal(line: string, answer: string) {
      const child = start(["script", "--quiet", "--return", "--command", line, "/dev/null"]);
      let screen = "";
      let asked = false;
      child.stdout.setEncoding("utf8").on("data", (chunk) => {
        screen += chunk;
        if (asked || !screen.includes("to go ahead:")) return;
        asked = true;
        child.stdin.write(`${answer}\n`);
      });
      const [code] = await once(child, "close");
      return { code, screen };
    },
  };
}
