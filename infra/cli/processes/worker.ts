import { setFlagsFromString } from "node:v8";
import { connectKube } from "../../../shared/kube/connect.ts";
import { createLog } from "../../../shared/process/log.ts";
import { readSettings } from "../../../shared/settings.ts";
import { startWorker } from "../../../workers/worker.ts";
import { choosePlatform } from "../../connect/choose-platform.ts";
import { runUntilStopped } from "./stop-signal.ts";

export async function worker({ drain }: { drain?: boolean }): Promise<void> {
  // A worker is never idle for long, and V8 would let its garbage grow to three times what is live.
  setFlagsFromString("--heap-growing-percent=30");
  const settings = readSettings(process.env);
  const kube = connectKube();
  const seams = choosePlatform(settings, kube, process.env);
  await runUntilStopped(
    () => startWorker({ settings, log: createLog(settings, "worker"), kube, ...seams }),
    drain ? (running) => running.drained() : undefined,
  );
}
