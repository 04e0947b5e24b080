import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { currentBuild } from "../../../infra/bootstrap/build.mjs";
import { secretRefsIn } from "../../../shared/kube/secret-ref.ts";
import { AGENT_ENV, secretEnvName } from "../../../workers/agent/protocol/protocol.ts";
import { watchAgentMemory } from "../agent-memory.ts";

const agent = join(await currentBuild(), "agent.mjs");

export interface Surroundings {
  env: Record<string, string | undefined>;
  /** By their keys. */
  secrets: Record<string, string>;
  /** The words that go before the command. */
  wrapper?: string[];
}

/** Starts the bundled agent as a platform does. `ended` gives its peak memory in MiB. */
export function startAgent(
  action: string,
  input: object,
  dataDir: string,
  { secrets, wrapper = [], ...given }: Surroundings,
) {
  const env = {
    ...given.env,
    ...Object.fromEntries(secretRefsIn(input).map((ref) => [secretEnvName(ref), secrets[ref.secretKey]])),
    [AGENT_ENV.task]: JSON.stringify({ action, input }),
    [AGENT_ENV.dataDir]: dataDir,
    [AGENT_ENV.workDir]: `${dataDir}-work`,
  };
  const [program, ...args] = [...wrapper, process.execPath, agent];
  const child = spawn(program as string, args, { env, stdio: ["ignore", "pipe", "inherit"] });
  const memory = watchAgentMemory(Number(child.pid));
  let output = "";
  child.stdout.setEncoding("utf8").on("data", (text: string) => {
    output += text;
  });
  const ended = once(child, "close").then(([status]) => {
    const peak = memory.stop();
    if (status !== 0) throw new Error(`${action} failed:\n${output}`);
    return peak;
  });
  return { ended, stop: () => child.kill("SIGTERM") };
}
