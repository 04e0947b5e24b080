import type { MirrorState } from "../resources/policy/mirrors.ts";

/** How many seconds of what the database has stored may be missing from a mirror. It is 0 while that keeps up. */
export function mirrorLagSeconds({ behindSince }: MirrorState, now: Date): number {
  return behindSince ? Math.max(0, (now.getTime() - Date.parse(behindSince)) / 1000) : 0;
}
