import { once } from "node:events";

const LINGER_MS = 1000;

/** Aborts on the first request to stop. Later ones are ignored, since npm passes on a Ctrl-C that also comes directly. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController();
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) {
    process.on(name, () => controller.abort(new Error(`Stopped by ${name}.`)));
  }
  // A closed terminal or pipe must not cut the stopping short.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  return controller.signal;
}

export async function untilAborted(signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await once(signal, "abort");
}

/** Runs a long-lived process until it is asked to stop, or is `done`. One that is still starting has nothing to drain. */
export async function runUntilStopped<Running extends { stop(): Promise<void> }>(
  start: () => Promise<Running>,
  done?: (running: Running) => Promise<void>,
): Promise<void> {
  // The handler is set first, since a container's first process ignores a signal that it has no handler for.
  const stopped = untilAborted(stopSignal());
  const running = await Promise.race([start(), stopped]);
  try {
    await (running && done ? Promise.race([stopped, done(running)]) : stopped);
  } finally {
    await running?.stop();
    // If Redis goes away just as a BullMQ worker closes, that worker keeps the process alive for ever.
    setTimeout(() => process.exit(), LINGER_MS).unref();
  }
}
