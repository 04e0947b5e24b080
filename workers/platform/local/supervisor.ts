import { closeSync, existsSync, mkdirSync } from "node:fs";
import {
  claimFolder,
  LAUNCH_ENV,
  type Launch,
  type ProcessState,
  readState,
  SUPERVISOR_LOST,
  statePath,
  writeState,
} from "./process-folder.ts";
import { clearLog } from "./process-log.ts";
import { identify, killMarked } from "./process-table.ts";
import { superviseFolder } from "./supervise-folder.ts";

const ABANDONED_CHECK_MS = 2000;

const { folder, spec, mark } = JSON.parse(process.env[LAUNCH_ENV] ?? "") as Launch;
// The rest of the environment is the command's.
delete process.env[LAUNCH_ENV];

const stopping = new AbortController();
process.on("SIGTERM", () => stopping.abort());

if (!(await claimFolder(folder))) process.exit(0);
const previous = readState(folder);
if (previous && !spec.restarts) process.exit(0);

const supervisor = identify(process.pid);
if (!supervisor) throw new Error("The local platform needs Linux, with /proc mounted.");
const state: ProcessState = { spec, supervisor, mark, crashes: 0 };
if (!previous) clearLog(folder);
else if (!previous.ended) {
  await killMarked(previous.mark, Number.POSITIVE_INFINITY);
  if (!previous.stopAsked && previous.spec.fingerprint === spec.fingerprint) {
    state.crashes = previous.crashes + 1;
    state.lastExit = { how: SUPERVISOR_LOST, succeeded: false, output: "" };
  }
}
mkdirSync(folder, { recursive: true, mode: 0o700 });
writeState(folder, state);
// The worker waits for this descriptor to close.
closeSync(3);

// Once its folder has been deleted, nobody else could find this process to stop it.
setInterval(() => existsSync(statePath(folder)) || stopping.abort(), ABANDONED_CHECK_MS);

await superviseFolder(folder, state, stopping.signal);
process.exit(0);
