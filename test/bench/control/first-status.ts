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
import { backupKind } from "../../../shared/resources/pxc-backup.ts";
import type { Sandbox } from "../../support/sandbox.ts";
import { until } from "../../support/until.ts";

const LABEL = "timed";
const PAUSE_MS = 100;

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
  const watch = box.kube.watch(backupKind, {
    namespace: box.namespace,
    labelSelector: LABEL,
    log: pino({ level: "warn" }),
    resyncMs: 3_600_000,
    onObject: ({ metadata, status }) => status?.state && waiting.get(metadata.name)?.(),
  });
  onTestFinished(() => watch.stop());
  await until(() => expect(watch.problem()).toBeUndefined());

  return async (databases: string[]) => {
    const times = [];
    for (const pxcCluster of databases) {
      const name = randomUUID();
      const seen = new Promise<void>((resolve) => waiting.set(name, resolve));
      const began = performance.now();
      await box.create(backupKind, name, { pxcCluster, storageName: "s3" }, { labels: { [LABEL]: "yes" } });
      await seen;
      times.push(performance.now() - began);
      await sleep(PAUSE_MS);
      await discard(box, box.id(name));
      await sleep(PAUSE_MS);
    }
    return times;
  };
}

/** Its Job has no node to run on, so it would never end. */
async function discard({ kube }: Sandbox, id: ObjectName) {
  await kube.delete(backupKind, id);
  await kube.patch(backupKind, id, { metadata: { finalizers: null } }).catch((error) => {
    if (!(error instanceof KubeError && error.status === 404)) throw error;
  });
}
