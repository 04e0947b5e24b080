const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const MOST_NAMED = 10;
const LONGEST_QUOTED = 160;

/** Such as `512 B` or `1.5 GiB`. */
export function formatBytes(bytes: number): string {
  let value = bytes;
  let unit = 0;
  for (; value >= 1023.95 && unit < UNITS.length - 1; unit++) value /= 1024;
  return `${value.toFixed(unit === 0 ? 0 : 1)} ${UNITS[unit]}`;
}

/** For people: `2026-03-01 12:00:00 UTC`. */
export function formatTime(date: Date): string {
  return kubeTime(date).replace("T", " ").replace("Z", " UTC");
}

/** For Kubernetes: RFC 3339 in whole seconds, rounded down. */
export function kubeTime(date: Date): string {
  return date.toISOString().replace(/\.\d+Z$/, "Z");
}

/** Such as `a, b, c and 4 more`. */
export function firstFew(items: readonly string[]): string {
  const more = items.length > MOST_NAMED ? ` and ${items.length - MOST_NAMED} more` : "";
  return items.slice(0, MOST_NAMED).join(", ") + more;
}

/** Leaves out the middle of a long text, since a message ends with its remedy. */
export function abridged(text: string, longest = LONGEST_QUOTED): string {
  if (text.length <= longest) return text;
  const half = Math.floor(longest / 2);
  return `${text.slice(0, half)}…${text.slice(-half)}`;
}
