import { findCondition } from "../../../shared/kube/conditions.ts";
import type { Machine } from "../../../shared/resources/fleet/cluster-api.ts";
import { REMEDIATION_HELD } from "./conditions.ts";
import type { Placed } from "./databases.ts";
import type { Timeout } from "./rules.ts";

export const HOLD_EXPIRED = "HoldExpired";

/** A guarded Machine that would be remediated now. */
export interface Candidate {
  machine: Machine;
  node: string;
  guard: Timeout;
}

export type Ruling =
  /** `databases` is empty when they could not be read. */
  { hold: true; until: number; databases: Placed[] } | { hold: false; expired: boolean };

/**
 * A Machine is held while it has a member of a database that would be left without a ready one. A Machine that is let
 * go no longer counts for the next, so that two which fail together cannot each rely on the other.
 */
export function decideHolds(
  candidates: readonly Candidate[],
  situation: {
    /** Undefined if the databases could not be read: any Machine may then have a last member. */
    databases: readonly Placed[] | undefined;
    /** The Nodes of the Machines that are being remediated or deleted. */
    leaving: Iterable<string>;
    now: number;
  },
): Map<Machine, Ruling> {
  const { databases, now } = situation;
  const rulings = new Map<Machine, Ruling>();
  const leaving = new Set(situation.leaving);
  const timed = candidates.map((candidate) => ({ ...candidate, until: endOfHold(candidate, now) }));
  // Machines whose hold has expired come first, since they are remediated whatever members they have.
  for (const { machine, node, until } of timed.sort((a, b) => Number(b.until <= now) - Number(a.until <= now))) {
    const atRisk = databases?.filter(
      ({ members }) =>
        members.some((member) => member.node === node) &&
        !members.some((member) => member.ready && member.node !== node && !leaving.has(member.node)),
    );
    const hold = until > now && atRisk?.length !== 0;
    rulings.set(machine, hold ? { hold, until, databases: atRisk ?? [] } : { hold, expired: until <= now });
    if (!hold) leaving.add(node);
  }
  return rulings;
}

/** The hold's start is on the Machine, so no restart makes it longer. */
function endOfHold({ machine, guard }: Candidate, now: number): number {
  const held = findCondition(machine.status?.conditions, REMEDIATION_HELD);
  if (held?.reason === HOLD_EXPIRED) return 0;
  const since = held?.status === "True" ? Date.parse(held.lastTransitionTime ?? "") : Number.NaN;
  return (since || now) + guard.ms;
}
