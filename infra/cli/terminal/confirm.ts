import { createInterface } from "node:readline";
import { Refusal } from "../../../shared/errors.ts";
import { remark } from "./output.ts";

/** Returns once the user has typed the database's name, or has given --yes. */
export async function confirm(name: string, consequence: string, { yes }: { yes?: boolean }): Promise<void> {
  remark(consequence);
  if (yes) return;
  if (!process.stdin.isTTY) {
    throw new Refusal("NotConfirmed", "There is no terminal to ask on. Add --yes to go ahead. Nothing was changed.");
  }
  const lines = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await new Promise<string>((resolve) => {
    // Ctrl-C and Ctrl-D close the prompt.
    lines.once("close", () => resolve(""));
    lines.question(`Type ${name} to go ahead: `, resolve);
  });
  lines.close();
  if (answer.trim() !== name) throw new Refusal("NotConfirmed", `That was not "${name}". Nothing was changed.`);
}
