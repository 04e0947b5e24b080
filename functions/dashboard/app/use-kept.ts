import { useRef, useState } from "preact/hooks";

/** By the entry of the browser's history, and then by name. */
const kept = new Map<string, Map<string, unknown>>();

/** State that Back and Forward bring back. `name` must tell this state from that of every other page. */
export function useKept<Value>(name: string, initial: Value): [Value, (value: Value) => void] {
  const [, redraw] = useState<object>();
  const last = useRef(initial);
  const entry = currentEntry();
  // A database's tabs are several entries, and a new one starts from the last.
  if (!entry.has(name)) entry.set(name, last.current);
  last.current = entry.get(name) as Value;
  const set = (value: Value): void => {
    currentEntry().set(name, value);
    redraw({});
  };
  return [last.current, set];
}

/** Clears the kept state, which may show SQL that the next user is not allowed to see. */
export function forgetKept(): void {
  for (const entry of kept.values()) entry.clear();
}

function currentEntry(): Map<string, unknown> {
  if (typeof history.state !== "string") history.replaceState(`${performance.timeOrigin}/${kept.size}`, "");
  const entry = kept.get(history.state) ?? new Map<string, unknown>();
  kept.set(history.state, entry);
  return entry;
}
