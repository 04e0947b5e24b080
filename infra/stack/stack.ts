import { rmSync } from "node:fs";
import { delimiter } from "node:path";
import { Refusal } from "../../shared/errors.ts";
import { connectKube } from "../../shared/kube/connect.ts";
import type { KubeClient } from "../../shared/kube/kube-client.ts";
import { readSettings } from "../../shared/settings.ts";
import type { Hosts } from "../../workers/hosts/hosts.ts";
import { stopLocalProcesses } from "../../workers/platform/local/stop-all.ts";
import { BUNDLE_DIR, choosePlatform } from "../connect/choose-platform.ts";
import { installStackPrograms } from "../programs/stack-programs.ts";
import { claimHome } from "./claim-home.ts";
import { envFileText, shellQuote, storageEnv } from "./env-file.ts";
import { createHome, type Home, writePrivateFile } from "./home.ts";
import { keepRunning } from "./kept-process.ts";
import { stopLeftovers } from "./leftovers.ts";
import { moveEndpoints } from "./move-endpoints.ts";
import { poll } from "./poll.ts";
import { isListening, LOOPBACK } from "./ports.ts";
import { linkCommands, refloatEnv, refloatProcess } from "./refloat-processes.ts";
import { createSamples, SAMPLE_BUCKET, SAMPLE_NAMESPACE, sampleProblems } from "./samples.ts";
import { httpUrl, prepareState, type ServerAccess, type ServerState, saveState } from "./server-state.ts";
import { applyCrds, startServers } from "./servers.ts";
import { provideStorages } from "./storages.ts";

export interface StackOptions {
  home: Home;
  say(line: string): void;
  signal: AbortSignal;
}

export interface Stack {
  kube: KubeClient;
  hosts: Hosts;
}

/** Registers one step of stopping. The steps run last first. */
type OnStop = (step: () => unknown) => void;

const SAMPLES_TIMEOUT_MS = 10 * 60_000;
const REMINDER_MS = 30_000;

/** Starts the embedded stack, runs `use`, and stops every process, however either ends. */
export async function withStack(options: StackOptions, use: (stack: Stack) => Promise<void>): Promise<void> {
  const steps: (() => unknown)[] = [];
  try {
    await use(await startStack(options, (step) => steps.unshift(step)));
  } finally {
    await runEvery(steps);
  }
}

async function startStack({ home, say, signal }: StackOptions, onStop: OnStop): Promise<Stack> {
  onStop(await takeHome(home));
  await stopLeftovers(home);
  const programs = await installStackPrograms({ say, signal });

  say("Starting etcd, kube-apiserver, Valkey, MinIO and Azurite");
  const state = await prepareState(home);
  const { serversBin } = programs;
  const { access, stop } = await startServers({ home, serversBin, bundleDir: BUNDLE_DIR, state, say, signal });
  onStop(stop);

  say("Applying the CRDs, buckets, Secrets and samples");
  const kube = connectKube(access.kubeconfig);
  await applyCrds(kube, signal, readSettings(process.env).enabledKinds);
  await provideObjects(kube, home, access, state);

  say("Starting the functions, the worker and the sample databases");
  const env = { ...refloatEnv(home, access, programs), REFLOAT_TOKEN: state.apiToken };
  const listen = { REFLOAT_LISTEN: `${LOOPBACK}:${state.ports.functions}` };
  linkCommands(home, BUNDLE_DIR, programs);
  onStop(() => stopLocalProcesses(home.root));
  const functions = keepRunning(home, refloatProcess(home, "functions", { ...env, ...listen }), say);
  const worker = keepRunning(home, refloatProcess(home, "worker", env), say);
  onStop(() => Promise.all([functions.stop(), worker.stop()]));
  onStop(() => say("Stopping"));
  await functions.ready(() => isListening(state.ports.functions), signal);

  const stack = { kube, hosts: choosePlatform(readSettings(env), kube, env).hosts };
  await awaitSamples(stack, access, { home, say, signal }, worker.assertStarts);
  const variables = { ...env, REFLOAT_URL: httpUrl(state.ports.functions), ...storageEnv(access) };
  onStop(() => rmSync(home.envFile, { force: true }));
  writePrivateFile(home.envFile, envFileText(variables, home.bin));
  return stack;
}

/** Returns the function that gives the home up again. */
async function takeHome(home: Home): Promise<() => Promise<void>> {
  if (home.root.includes(delimiter)) {
    const why = `PATH and KUBECONFIG cannot name a folder with "${delimiter}" in it`;
    throw new Refusal("BadSetting", `Cannot use ${home.root}: ${why}. Set REFLOAT_HOME to another folder.`);
  }
  createHome(home);
  const claim = await claimHome(home);
  if ("release" in claim) return claim.release;
  const mend = "Stop it first, or set REFLOAT_HOME to another folder to run a second one.";
  throw new Refusal(
    "AlreadyRunning",
    `A stack is already running in ${home.root} (process ${claim.owner.pid}). ${mend}`,
  );
}

async function provideObjects(kube: KubeClient, home: Home, access: ServerAccess, state: ServerState): Promise<void> {
  await provideStorages(kube, access, SAMPLE_NAMESPACE, SAMPLE_BUCKET);
  await moveEndpoints(kube, state);
  // After the first start the samples are the user's, to edit or to delete.
  if (!state.samplesCreated) await createSamples(kube, access);
  saveState(home, { ...state, formerPorts: [], samplesCreated: true });
}

async function awaitSamples(
  { kube, hosts }: Stack,
  access: ServerAccess,
  { say, signal }: StackOptions,
  assertWorkerStarts: () => void,
): Promise<void> {
  let reminded = Date.now();
  const answer = async (): Promise<true> => {
    assertWorkerStarts();
    const problems = (await sampleProblems(kube, hosts)).join(" ");
    if (!problems) return true;
    if (Date.now() - reminded > REMINDER_MS) {
      reminded = Date.now();
      say(`  ${problems}\n  To look at the objects meanwhile: export KUBECONFIG=${shellQuote(access.kubeconfig)}`);
    }
    throw new Error(problems);
  };
  await poll("the sample databases", answer, { signal, intervalMs: 250, timeoutMs: SAMPLES_TIMEOUT_MS });
}

/** A step that fails does not keep the later ones from running. */
async function runEvery([step, ...later]: (() => unknown)[]): Promise<void> {
  if (!step) return;
  try {
    await step();
  } finally {
    await runEvery(later);
  }
}
