import type { Stated } from "../status/aggregate.ts";

/** What an upgrade's order, or a database's seeding, asks of a binding's run. */
export interface Pacing {
  /** The targets whose Work is not to be written now, and why. */
  held: ReadonlyMap<string, string>;
  conditions: readonly Stated[];
  recheckMs?: number;
}

export const UNPACED: Pacing = { held: new Map(), conditions: [] };
