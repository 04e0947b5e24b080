import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { pino } from "pino";
import { expect, onTestFinished } from "vitest";
import { REQUIRE } from "../../../infra/bootstrap/build.mjs";
import { KubeError, type ObjectName } from "../../../shared/kube/kube-client.ts";
import { backupKind } from "../../../shared/resources/operations/backup.ts";
import type { Sandbox } from "../../support/sandbox.ts";
import { until } from "../../support/until.ts";
import { figure } from "../figures.ts";

const LABEL = "timed";
const PAUSE_MS = 100;

/** Milliseconds from the request until it was answered, until a watch saw the worker's finalizer, and until it saw a status. */
export interface Sample {
  answered: number;
  claimed: number;
  status: number;
}

export async function startBareLoop({ home, namespace, servers }: Sandbox) {
  const outfile = join(home, "bare-loop.mjs");
  const entryPoints = [fileURLToPath(new URL("bare-loop.ts", import.meta.url))];
  await build({ entryPoints, outfile, bundle: true, platform: "node", format: "esm", banner: { js: REQUIRE } });
  const env = { KUBECONFIG: servers.kubeconfig };
  const loop = spawn(process.execPath, [outfile, namespace], { env, stdio: "inherit" });
  onTestFinished(() => void loop.kill());
}

/** Returns a function that times new Backups, one for each database in turn, from the request until a watch sees a status. */
export async function firstStatusTimer(box: Sandbox) {
  const waiting = new Map<string, () => void>();
  const claimedAt = new Map<string, number>();
  const watch = box.kube.watch(backupKind, {
    namespace: box.namespace,
    labelSelector: LABEL,
    log: pino({ level: "warn" }),
    resyncMs: 3_600_000,
    onObject({ metadata: { name, finalizers }, status }) {
      if (finalizers?.length && !claimedAt.has(name)) claimedAt.set(name, performance.now());
      if (status?.state) waiting.get(name)?.();
    },
  });
  onTestFinished(() => watch.stop());
  await until(() => expect(watch.problem()).toBeUndefined());

  return async (databases: string[]) => {
    const samples: Sample[] = [];
    for (const pxcCluster of databases) {
      const name = randomUUID();
      const seen = new Promise<void>((resolve) => waiting.set(name, resolve));
      const began = performance.now();
      await box.create(backupKind, name, { pxcCluster, storageName: "s3" }, { labels: { [LABEL]: "yes" } });
      const answered = performance.now() - began;
      await seen;
      const now = performance.now();
      samples.push({ answered, claimed: (claimedAt.get(name) ?? now) - began, status: now - began });
      await sleep(PAUSE_MS);
      await discard(box, box.id(name));
      await sleep(PAUSE_MS);
    }
    return samples;
  };
}

/** Where the time of these samples went, on average. */
export function legsOf(name: string, samples: Sample[]) {
  const leg = (words: string, of: (sample: Sample) => number) =>
    figure(`${name}: ${words}`, samples.reduce((sum, sample) => sum + of(sample), 0) / samples.length, "ms");
  return [
    leg("the create request", ({ answered }) => answered),
    leg("queue, read and finalizer", ({ answered, claimed }) => claimed - answered),
    leg("the status write", ({ claimed, status }) => status - claimed),
  ];
}

/** Its Job has no node to run on, so it would never end. */
export async function discard({ kube }: Sandbox, id: ObjectName) {
  await kube.delete(backupKind, id);
  await kube.patch(backupKind, id, { metadata: { finalizers: null } }).catch((error) => {
    if (!(error instanceof KubeError && error.status === 404)) throw error;
  });
}
