import { copyFileSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { vi } from "vitest";
import { currentBuild } from "../../../../infra/bootstrap/build.mjs";
import { stopLocalProcesses } from "../../../../workers/platform/local/stop-all.ts";
import { programs } from "../../../support/programs.ts";
import { startSandbox } from "../../../support/sandbox.ts";

/** A home of its own, private and too deep for a socket, with the real supervisor and the scripted agent. */
export async function startLocalRig() {
  const sandbox = await startSandbox();
  const { kube, namespace } = sandbox;
  const root = join(sandbox.home, "private");
  const home = join(root, "a home with spaces", "deep".repeat(30));
  const bundleDir = join(root, "bundles");
  mkdirSync(home, { recursive: true, mode: 0o700 });
  await build({
    entryPoints: { agent: join(import.meta.dirname, "scripted-agent.ts") },
    outdir: bundleDir,
    outExtension: { ".js": ".mjs" },
    bundle: true,
    platform: "node",
    format: "esm",
  });
  copyFileSync(join(await currentBuild(), "supervisor.mjs"), join(bundleDir, "supervisor.mjs"));
  return {
    namespace,
    host: { kube, home, bundleDir, programs },
    async stop() {
      await stopLocalProcesses(home);
      await sandbox.stop();
    },
  };
}

export type LocalRig = Awaited<ReturnType<typeof startLocalRig>>;

/** Repeats until the assertions inside hold. */
export function eventually<T>(check: () => T | Promise<T>): Promise<T> {
  return vi.waitFor(check, { timeout: 120_000, interval: 100 });
}
