import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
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
  const startedAt = performance.now();
  const child = spawn(program as string, args, { env, stdio: ["ignore", "pipe", "inherit"] });
  const memory = watchAgentMemory(Number(child.pid));
  let output = "";
  child.stdout.setEncoding("utf8").on("data", (text: string) => {
    output += text;
    if (process.env.REFLOAT_BENCH_PROFILE) void printStep(Number(child.pid), startedAt, `${action} ${text}`);
  });
  const ended = once(child, "close").then(([status]) => {
    const peak = memory.stop();
    if (status !== 0) throw new Error(`${action} failed:\n${output}`);
    return peak;
  });
  /** Ends the agent once it has reported this. */
  async function peakUntil(report: RegExp) {
    const watch = setInterval(() => report.test(output) && child.kill("SIGKILL"), 100);
    await ended.catch((error) => report.test(output) || Promise.reject(error)).finally(() => clearInterval(watch));
    return memory.stop();
  }
  return { ended, peakUntil, stop: () => child.kill("SIGTERM") };
}

/** An agent's report, with the seconds since its start, and the processor time of itself and its ended children. */
async function printStep(pid: number, startedAt: number, report: string): Promise<void> {
  const seconds = (performance.now() - startedAt) / 1000;
  const stat = await readFile(`/proc/${pid}/stat`, "utf8").catch(() => "");
  const [user, system, ...children] = stat.split(" ").slice(13, 17);
  const ticks = `user ${user}, system ${system}, children ${children.join("+")} ticks`;
  process.stdout.write(`${seconds.toFixed(2)} s, ${ticks}: ${report.trim().slice(0, 140)}\n`);
}
