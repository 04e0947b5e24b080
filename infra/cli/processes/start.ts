import { readSettings } from "../../../shared/settings.ts";
import { shellQuote } from "../../stack/env-file.ts";
import { homeAt } from "../../stack/home.ts";
import { withStack } from "../../stack/stack.ts";
import { stopSignal, untilAborted } from "./stop-signal.ts";

export async function start(): Promise<void> {
  const home = homeAt(readSettings(process.env).home);
  const signal = stopSignal();
  try {
    await withStack({ home, say: console.log, signal }, async () => {
      console.log(`
Refloat is ready. In another shell:

  . ${shellQuote(home.envFile)}
  kubectl get pxc,postgresclusters
  refloat sql cluster1

Logs are in ${home.logs}. Ctrl-C stops everything and keeps the data.`);
      await untilAborted(signal);
    });
  } catch (error) {
    const interrupted = error === signal.reason || (error as Error).name === "AbortError";
    if (!(signal.aborted && interrupted)) throw error;
  }
}
