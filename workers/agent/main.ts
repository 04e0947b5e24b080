import { actions } from "./actions/actions.ts";
import { runAgent } from "./run-agent.ts";

const print = (line: string): Promise<void> =>
  new Promise((resolve) => process.stdout.write(`${line}\n`, () => resolve()));

const stopping = new AbortController();
process.on("SIGTERM", () => stopping.abort(new Error("The task was asked to stop.")));

process.exit(await runAgent(actions, process.env, print, stopping.signal));
