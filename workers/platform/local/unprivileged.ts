import { messageOf, Refusal } from "../../../shared/errors.ts";
import { runProgram } from "../../agent/run-program.ts";
import { SYSTEM_PATH } from "./machine.ts";

type Command = [string, ...string[]];

const NOBODY = 65534;

/** Ways for root to look like another user and still reach its own private folders, the better one first. */
export const DISGUISES: readonly Command[] = [
  ["unshare", "--user", `--map-user=${NOBODY}`, `--map-group=${NOBODY}`, "--"],
  [
    "setpriv",
    `--reuid=${NOBODY}`,
    `--regid=${NOBODY}`,
    "--clear-groups",
    "--inh-caps=+dac_override",
    "--ambient-caps=+dac_override",
    // Without this, access(2) ignores the capability.
    "--securebits=+no_setuid_fixup",
    "--",
  ],
];

export type Unprivileged = (command: Command) => Promise<Command>;

/** PostgreSQL refuses to run as root. Wraps a command so that it does not, by the first way that works here. */
export function unprivileged(disguises: readonly Command[] = DISGUISES): Unprivileged {
  let chosen: Command | undefined;
  return async (command) => {
    if (process.getuid?.() !== 0) return command;
    chosen ??= await firstThatWorks(disguises);
    return [...chosen, ...command];
  };
}

async function firstThatWorks(disguises: readonly Command[]): Promise<Command> {
  const faults: string[] = [];
  for (const disguise of disguises) {
    try {
      await runProgram(disguise[0], [...disguise.slice(1), "true"], { env: { PATH: SYSTEM_PATH } });
      return disguise;
    } catch (error) {
      faults.push(messageOf(error));
    }
  }
  throw new Refusal(
    "CannotDropRoot",
    `PostgreSQL does not run as root, and this host allows no way to change user (${faults.join("; ")}). Run Refloat as an ordinary user, or allow user namespaces.`,
  );
}
