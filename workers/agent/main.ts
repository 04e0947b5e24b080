import { actionsFor } from "./actions/actions.ts";
import { AGENT_ENV } from "./protocol/protocol.ts";
import { runAgent } from "./run-agent.ts";

const print = (line: string): Promise<void> =>
  new Promise((resolve) => process.stdout.write(`${line}\n`, () => resolve()));

const stopping = new AbortController();
process.on("SIGTERM", () => stopping.abort(new Error("The task was asked to stop.")));

process.exit(await runAgent(actionsFor(process.env[AGENT_ENV.family]), process.env, print, stopping.signal));
