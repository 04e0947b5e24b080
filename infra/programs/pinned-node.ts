import { mkdir, symlink } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { codeOf, Refusal } from "../../shared/errors.ts";
import { runInForeground } from "../bootstrap/foreground.mjs";
import { installProgramSet, type ProgramSet } from "./install.ts";

export const PINNED_NODE: ProgramSet = { name: "nodejs", packages: ["nodejs=22.22.3"] };

/** Runs this process's command again under the pinned Node, and ends as that does. `why` says what is wrong with this one. */
export async function rerunOnPinnedNode(why: string): Promise<void> {
  const prefix = await installProgramSet(PINNED_NODE, { say: console.error }).catch((error: unknown) => {
    if (!(error instanceof Refusal && error.reason === "InstallerMissing")) throw error;
    throw new Error(`${why} Install it from https://nodejs.org, or let Refloat get it. ${error.message}`);
  });
  // The prefix's own `bin` would put its npm and openssl ahead of the user's.
  const nodeAlone = join(prefix, "node-alone");
  await mkdir(nodeAlone, { recursive: true });
  await symlink("../bin/node", join(nodeAlone, "node")).catch((error: unknown) => {
    if (codeOf(error) !== "EEXIST") throw error;
  });
  // An old Node cannot exec, and SIGKILL cannot be passed on. Linux can tie the child's life to this process's.
  const tied = process.platform === "linux" ? ["setpriv", "--pdeathsig=KILL", "--"] : [];
  const [program = "", ...args] = [...tied, join(prefix, "bin", "node"), ...process.argv.slice(1)];
  process.exitCode = await runInForeground(program, args, { env: { PATH: nodeAlone + delimiter + process.env.PATH } });
}
