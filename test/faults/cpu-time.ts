import { readdirSync, readFileSync } from "node:fs";

const TICKS_A_SECOND = 100;

/** Of all processes in the campaign's pid namespace. One that has ended counts with whoever reaped it. */
export function cpuSeconds() {
  let ticks = 0;
  for (const pid of readdirSync("/proc").filter(Number)) {
    try {
      const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
      for (const field of stat.slice(stat.lastIndexOf(")")).split(" ").slice(12, 16)) ticks += Number(field);
    } catch {
      // It ended meanwhile.
    }
  }
  return ticks / TICKS_A_SECOND;
}
