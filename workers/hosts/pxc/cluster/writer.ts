/**
 * The member that the proxies send writes to: the ready one with the lowest ordinal. Each proxy pod finds it by
 * its own checks, so they agree without a worker. The writer moves back when a lower member returns.
 */
export function writerOf<T extends { ordinal: number; ready: boolean }>(members: readonly T[]): T | undefined {
  return members.filter(({ ready }) => ready).sort((a, b) => a.ordinal - b.ordinal)[0];
}
