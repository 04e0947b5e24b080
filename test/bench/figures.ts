import { existsSync, readFileSync, writeFileSync } from "node:fs";

/** `target` and `met` are null for a figure that is only reported. */
export interface Figure {
  name: string;
  value: number;
  unit: string;
  target: number | null;
  met: boolean | null;
}

const ROUNDS = 3;

function rounded(value: number) {
  const scale = Math.abs(value) < 10 ? 100 : 10;
  return Math.round(value * scale) / scale;
}

export function figure(name: string, value: number, unit: string, atMost?: number): Figure {
  const met = atMost === undefined ? null : value <= atMost;
  return { name, value: rounded(value), unit, target: atMost ?? null, met };
}

export function percentile(values: number[], share: number) {
  const value = values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1];
  if (value === undefined) throw new Error("Nothing was measured.");
  return value;
}

export const median = (values: number[]) => percentile(values, 0.5);

export interface Comparison {
  name: string;
  unit: string;
  /** The most that Refloat's figure may be, as a share of the baseline's. */
  atMost?: number;
  baseline(round: number): Promise<number>;
  refloat(round: number): Promise<number>;
}

/** Measures both sides three times in turn, and returns the baseline's median, Refloat's, and their ratio. */
export async function compare({ name, unit, atMost, baseline, refloat }: Comparison) {
  const theirs = [];
  const ours = [];
  for (let round = 0; round < ROUNDS; round++) {
    theirs.push(await baseline(round));
    ours.push(await refloat(round));
  }
  return sideBySide(name, unit, { baseline: theirs, refloat: ours }, atMost);
}

export function sideBySide(
  name: string,
  unit: string,
  runs: Record<"baseline" | "refloat", number[]>,
  atMost?: number,
) {
  const { baseline: theirs, refloat: ours } = runs;
  process.stdout.write(
    `${name}: baseline ${theirs.map(rounded).join(", ")}; Refloat ${ours.map(rounded).join(", ")}\n`,
  );
  return [
    figure(`${name}, baseline`, median(theirs), unit),
    figure(`${name}, Refloat`, median(ours), unit),
    figure(`${name}, ratio`, median(ours) / median(theirs), "×", atMost),
  ] as const;
}

export function publish(figures: readonly Figure[]) {
  for (const { name, value, unit, target, met } of figures) {
    const verdict = target === null ? "" : `  (target at most ${rounded(target)}: ${met ? "met" : "MISSED"})`;
    process.stdout.write(`${name.padEnd(60)}${String(value).padStart(9)} ${unit}${verdict}\n`);
  }
  const file = process.env.REFLOAT_BENCH_JSON;
  if (!file) return;
  const earlier = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : [];
  writeFileSync(file, `${JSON.stringify([...earlier, ...figures], null, 2)}\n`);
}
