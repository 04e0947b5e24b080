import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { CHECKOUT } from "../../../infra/bootstrap/checkout.mjs";
import { messageOf } from "../../../shared/errors.ts";
import { checkHost, installDebianPackages } from "./host.ts";
import { nodeImages } from "./images/base-images.ts";
import { loadRefloatImage } from "./images/refloat-image.ts";
import { kubeconfigOf, type RunningNode, readRunningNode } from "./node/layout.ts";
import { type StartedNode, startNode } from "./node/start-node.ts";
import { installNodePrograms, installTestPrograms } from "./programs.ts";

const stopping = new AbortController();
const { signal } = stopping;
const say = console.error;
for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => stopping.abort(new Error("Stopped.")));

process.exitCode = await main(process.argv.slice(2));

async function main(args: string[]): Promise<number> {
  if (process.env.REFLOAT_SKIP_CLUSTER_TESTS === "1") {
    say("SKIPPED: no cluster test ran, because REFLOAT_SKIP_CLUSTER_TESTS=1.");
    return 0;
  }
  if (process.env.REFLOAT_TEST_NODE) return runTests(readRunningNode(process.env.REFLOAT_TEST_NODE), args);
  const node = await newNode();
  try {
    return args[0] === "--node" ? await keepUp(node) : await runTests(node, args);
  } finally {
    await node.stop();
  }
}

async function newNode(): Promise<StartedNode> {
  try {
    await checkHost();
    await installDebianPackages(say);
    const binDirs = await installNodePrograms({ say, signal });
    const imageArchives = await nodeImages({ say, signal });
    const azurite = join(CHECKOUT, "node_modules/.bin/azurite-blob");
    say("Starting a Kubernetes node");
    const init = [process.execPath, fileURLToPath(new URL("init.mjs", import.meta.url))];
    return await startNode({ binDirs, imageArchives, azurite }, init, signal);
  } catch (error) {
    signal.throwIfAborted();
    const mend = "Set REFLOAT_SKIP_CLUSTER_TESTS=1 to go without the cluster tests.";
    throw new Error(`Cannot start a Kubernetes node here. ${messageOf(error)}\n${mend}`);
  }
}

async function keepUp(node: StartedNode): Promise<number> {
  say(`The node is up until process ${process.pid} gets SIGINT or SIGTERM.
  Tests:   REFLOAT_TEST_NODE=${node.dir} npm run test:cluster
  kubectl: nsenter --target ${node.pid} --net ${node.binDirs[0]}/kubectl --kubeconfig ${kubeconfigOf(node.dir)}
  Logs:    ${node.dir}/logs`);
  await Promise.race([node.ended, once(signal, "abort")]);
  return signal.aborted ? 0 : 1;
}

async function runTests(node: RunningNode, args: string[]): Promise<number> {
  await installTestPrograms({ say, signal });
  const image = await loadRefloatImage(node, { say, signal });
  signal.throwIfAborted();
  const vitest = [join(CHECKOUT, "node_modules/.bin/vitest"), "run", "--config=test/cluster/vitest.config.ts", ...args];
  const child = spawn("nsenter", [`--target=${node.pid}`, "--net", ...vitest], {
    cwd: CHECKOUT,
    env: { ...process.env, REFLOAT_TEST_NODE: node.dir, REFLOAT_TEST_IMAGE: image },
    stdio: "inherit",
  });
  signal.addEventListener("abort", () => child.kill("SIGTERM"));
  const [status] = await once(child, "exit");
  return status ?? 1;
}
