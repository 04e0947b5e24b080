import { useState } from "preact/hooks";

/** By the entry of the browser's history, and then by name. */
const kept = new Map<string, Map<string, unknown>>();

/** State that Back brings back. `name` must tell this state from that of every other page. */
export function useKept<Value>(name: string, initial: Value): [Value, (value: Value) => void] {
  const entry = currentEntry();
  const [value, setValue] = useState(() => (entry.has(name) ? (entry.get(name) as Value) : initial));
  // A database's tabs are several entries, and its state goes along from one to the next.
  entry.set(name, value);
  return [value, setValue];
}

/** What one user picked may show SQL that the next may not see. */
export function forgetKept(): void {
  for (const entry of kept.values()) entry.clear();
}

function currentEntry(): Map<string, unknown> {
  if (typeof history.state !== "string") history.replaceState(`${performance.timeOrigin}/${kept.size}`, "");
  const entry = kept.get(history.state) ?? new Map<string, unknown>();
  kept.set(history.state, entry);
  return entry;
}
