import { useCallback, useEffect, useState } from "preact/hooks";
import { messageOf } from "../../../shared/errors.ts";
import { ApiError } from "./request.ts";

export interface Resource<T> {
  data?: T;
  /** With `data`, the last refresh failed and the data is that from before. */
  error?: ApiError;
  reload(): void;
}

interface Timing<T> {
  /** How long until the next load. Never again if it gives nothing. */
  everyMs?: number | ((data: T) => number | undefined);
  /** Waits before the first load, for a key that changes as someone types or drags. */
  delayMs?: number;
}

const RETRY_MS = 5000;

/** Loads what `key` names, if anything, and keeps it fresh while the page is visible. One key never shows another's data. */
export function useResource<T>(
  key: string | undefined,
  load: (signal: AbortSignal, previous?: T) => Promise<T>,
  { everyMs, delayMs = 0 }: Timing<T> = {},
): Resource<T> {
  const [state, setState] = useState<{ key?: string; data?: T; error?: ApiError }>({ key });
  const [reloads, setReloads] = useState(0);
  const current = state.key === key ? state : { data: undefined, error: undefined };

  // The key stands for all that `load` depends on.
  useEffect(() => {
    if (key === undefined) return;
    const stop = new AbortController();
    let { data } = current;
    let timer = setTimeout(run, delayMs);
    async function run(): Promise<void> {
      if (document.hidden && data !== undefined)
        return document.addEventListener("visibilitychange", run, { once: true, signal: stop.signal });
      let error: ApiError | undefined;
      let pause: number | undefined;
      try {
        data = await load(stop.signal, data);
        pause = typeof everyMs === "function" ? everyMs(data) : everyMs;
      } catch (thrown) {
        error = thrown instanceof ApiError ? thrown : new ApiError(0, messageOf(thrown));
        pause = error.isPassing ? RETRY_MS : undefined;
      }
      if (stop.signal.aborted) return;
      setState({ key, data, error });
      if (pause !== undefined) timer = setTimeout(run, pause);
    }
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [key, reloads]);

  const reload = useCallback(() => setReloads((count) => count + 1), []);
  return { data: current.data, error: current.error, reload };
}
