import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, writeFileSync } from "node:fs";
import { Refusal } from "../../../../shared/errors.ts";
import type { SecretRef } from "../../../../shared/kube/secret-ref.ts";
import type { Action } from "../../../../workers/agent/protocol/protocol.ts";
import { runAgent } from "../../../../workers/agent/run-agent.ts";

/** The real agent's runner, with actions that show how a platform treats it. */
const actions: Record<string, Action<never, unknown>> = {
  async describe(input: { secret?: SecretRef }, context) {
    return {
      env: process.env,
      uid: process.getuid?.(),
      secret: input.secret && (await context.readSecret(input.secret)),
    };
  },
  async count(input: { file: string }) {
    appendFileSync(input.file, "ran\n");
  },
  async refuse() {
    throw new Refusal("NoSuchBackup", "There is no such backup.");
  },
  async flood() {
    for (let line = 0; line < 3000; line++) await print("x".repeat(1000));
    return "done";
  },
  /** Starts a program that leaves its process group and drops its environment, as pg_ctl's server does. */
  async linger(input: { pidFile: string; secret?: SecretRef }, context) {
    const escaped = spawn("/bin/sleep", ["600"], { detached: true, env: {}, stdio: "ignore" });
    writeFileSync(
      input.pidFile,
      JSON.stringify({ agent: process.pid, supervisor: process.ppid, escaped: escaped.pid }),
    );
    await print("a stray line");
    context.report({ message: `Lingering for ${input.secret ? (await context.readSecret(input.secret))?.length : 0}` });
    if (!context.signal.aborted) await once(context.signal, "abort");
    context.signal.throwIfAborted();
  },
};

const print = (line: string) => new Promise<void>((resolve) => process.stdout.write(`${line}\n`, () => resolve()));
const stopping = new AbortController();
process.on("SIGTERM", () => stopping.abort(new Error("The task was asked to stop.")));
process.exit(await runAgent(actions, process.env, print, stopping.signal));
