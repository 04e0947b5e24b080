const CLOCK_UNITS = { s: 1000, m: 60_000, h: 3_600_000 };
const UNIT_MS: Record<Dialect, Record<string, number | undefined>> = {
  refloat: { ...CLOCK_UNITS, d: 86_400_000, w: 604_800_000 },
  go: { ...CLOCK_UNITS, ms: 1, us: 1e-3, µs: 1e-3, μs: 1e-3, ns: 1e-6 },
};
const PART = /(\d+(?:\.\d*)?|\.\d+)(\p{L}+)/guy;
/** About 292 years, since Go counts nanoseconds in 64 bits. */
const LONGEST_MS = 2 ** 63 / 1e6;

/** `go` is for fields that upstream reads too: no days or weeks, but units below a second, fractions, a plus sign and a bare 0. */
type Dialect = "refloat" | "go";

/** Such as `90s`, `2h` or `1h30m`, in milliseconds. Undefined for anything else, and for a negative one. */
export function parseDuration(text: string, dialect: Dialect = "refloat"): number | undefined {
  if (dialect === "refloat" && text.includes(".")) return undefined;
  const unsigned = dialect === "go" ? text.replace(/^\+/, "").replace(/^0$/, "0s") : text;
  const parts = [...unsigned.matchAll(PART)];
  if (parts.length === 0 || parts.map(([part]) => part).join("") !== unsigned) return undefined;
  const ms = parts.reduce((sum, [, count, unit = ""]) => sum + Number(count) * Number(UNIT_MS[dialect][unit]), 0);
  return ms < LONGEST_MS ? ms : undefined;
}
