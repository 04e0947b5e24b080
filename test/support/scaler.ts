import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { World } from "./world.ts";

const POLL_MS = 100;

/** Runs one `refloat worker --drain` to its end. */
export function drainWorker(world: World) {
  const args = [join(world.home, "bin", "refloat"), "worker", "--drain"];
  const child = spawn(process.execPath, args, {
    env: { ...process.env, ...world.env },
    stdio: ["ignore", "ignore", "pipe"],
  });
  let log = "";
  child.stderr.setEncoding("utf8").on("data", (text) => {
    log += text;
  });
  return { child, ended: once(child, "close").then(([status]) => ({ status: status as number | null, log })) };
}

export async function readScale({ url }: World): Promise<Record<"waiting" | "active" | "due" | "jobs", number>> {
  const response = await fetch(`${url}/metrics/scale`);
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()) as never;
}

/** Stands in for KEDA: it knows only the scale endpoint, and starts a draining worker whenever that counts a job. */
export function startScaler(world: World) {
  const ends: Awaited<ReturnType<typeof drainWorker>["ended"]>[] = [];
  let worker: ReturnType<typeof drainWorker> | undefined;
  let stopped = false;
  const running = (async () => {
    while (!stopped) {
      const { jobs } = await readScale(world).catch(() => ({ jobs: 0 }));
      if (jobs > 0 && !stopped) {
        worker = drainWorker(world);
        ends.push(await worker.ended);
        worker = undefined;
      } else await sleep(POLL_MS);
    }
  })();
  return {
    /** How each worker so far has ended. */
    ends,
    isAtZero: () => worker === undefined,
    async stop() {
      stopped = true;
      worker?.child.kill();
      await running;
    },
  };
}
