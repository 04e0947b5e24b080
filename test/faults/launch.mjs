// Behind `npm run test:faults`. Node 22.15 runs no TypeScript, so the campaign is bundled first.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CHECKOUT, DIST } from "../../infra/bootstrap/checkout.mjs";
import { withSupportedNode } from "../../infra/bootstrap/prepare.mjs";

/** Its own mounts give it disks to fill. Its own pids mean that it can kill no stranger, and leave no process behind. */
const NAMESPACES = [
  ...(process.getuid?.() === 0 ? [] : ["--user", "--map-root-user"]),
  ...["--mount", "--pid", "--mount-proc", "--kill-child"],
];

withSupportedNode(async () => {
  const folder = mkdtempSync(join(tmpdir(), "refloat-faults-"));
  try {
    requireNamespaces(folder);
    const campaign = await bundle();
    // The shell stays as process 1, which has to reap the orphans of whatever is killed.
    const script = 'mount -t tmpfs -o size=8g faults "$0" && "$@"; exit $?';
    const command = ["sh", "-c", script, folder, process.execPath, campaign, folder, ...process.argv.slice(2)];
    const child = spawn("unshare", [...NAMESPACES, ...command], { stdio: "inherit" });
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => child.kill("SIGKILL"));
    const [status] = await once(child, "exit");
    process.exitCode = status ?? 1;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
});

function requireNamespaces(folder) {
  const trial = spawnSync("unshare", [...NAMESPACES, "mount", "-t", "tmpfs", "trial", folder], { encoding: "utf8" });
  if (trial.status === 0) return;
  throw new Error(
    `NO FAULT WAS TRIED: the campaign needs mount and pid namespaces of its own, and cannot make them here (${trial.error?.message ?? trial.stderr.trim()}). Run it on Linux with util-linux, as root or with unprivileged user namespaces allowed.`,
  );
}

async function bundle() {
  const { build, stop } = await import("esbuild");
  // As deep as infra/bootstrap, so that the bundled CHECKOUT stays true.
  const outfile = join(DIST, "faults", "main.mjs");
  const options = { bundle: true, packages: "external", platform: "node", format: "esm", logLevel: "error" };
  await build({ ...options, absWorkingDir: CHECKOUT, entryPoints: ["test/faults/main.ts"], outfile });
  await stop();
  return outfile;
}
