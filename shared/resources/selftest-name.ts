/** Names a selftest's folder in a storage, and its namespace if it has one. `suffix` is 8 random hex digits. */
export function selftestName(suffix: string): string {
  return `refloat-selftest-${suffix}`;
}

export function isSelftestName(name: string): boolean {
  return /^refloat-selftest-[0-9a-f]{8}$/.test(name);
}
