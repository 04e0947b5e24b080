const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };

/** Such as `90s`, `2h` or `1h30m`, in milliseconds. No number in it may have more than `mostDigits`. */
export function parseDuration(text: string, mostDigits: number): number | undefined {
  if (!new RegExp(`^(\\d{1,${mostDigits}}[smhdw])+$`).test(text)) return undefined;
  const parts = [...text.matchAll(/(\d+)(\D)/g)];
  return parts.reduce((sum, [, count, unit = ""]) => sum + Number(count) * (UNIT_MS[unit] ?? 0), 0);
}
