import { setFlagsFromString } from "node:v8";
import { actionsFor } from "./actions/actions.ts";
import { AGENT_ENV } from "./protocol/protocol.ts";
import { runAgent } from "./run-agent.ts";

const print = (line: string): Promise<void> =>
  new Promise((resolve) => process.stdout.write(`${line}\n`, () => resolve()));

// Much of what a task reads comes in new buffers, which only a collection frees. A heap that grows slowly is collected sooner.
setFlagsFromString("--semi-space-growth-factor=1");
setFlagsFromString("--heap-growing-percent=30");

const stopping = new AbortController();
process.on("SIGTERM", () => stopping.abort(new Error("The task was asked to stop.")));

process.exit(await runAgent(actionsFor(process.env[AGENT_ENV.family]), process.env, print, stopping.signal));
