import { Refusal } from "../../../shared/errors.ts";
import type { HealthCheckSpec } from "../../../shared/resources/fleet/cluster-api.ts";

/** How many targets may be other than healthy while remediation goes on. */
export interface Limit {
  least: number;
  most(expected: number): number;
  /** Such as `maxUnhealthy is 40%`. */
  text: string;
}

export interface Allowance {
  allowed: boolean;
  remediationsAllowed: number;
  message: string;
}

export function readLimit({ maxUnhealthy = "100%", unhealthyRange }: HealthCheckSpec): Limit {
  const [, digits, percent] = /^(\d{1,9})(%?)$/.exec(String(maxUnhealthy)) ?? [];
  if (digits === undefined)
    throw new Refusal("InvalidSpec", `spec.maxUnhealthy is "${maxUnhealthy}". Write a count like 2, or 40%.`);
  if (unhealthyRange === undefined) {
    const most = (expected: number): number =>
      percent ? Math.floor((Number(digits) * expected) / 100) : Number(digits);
    return { least: 0, most, text: `maxUnhealthy is ${maxUnhealthy}` };
  }
  const [, least, most] = /^\[(\d{1,9})-(\d{1,9})\]$/.exec(unhealthyRange) ?? [];
  if (least === undefined || Number(least) > Number(most)) {
    const message = `spec.unhealthyRange is "${unhealthyRange}". Write it like [1-3], with the lower bound first.`;
    throw new Refusal("InvalidSpec", message);
  }
  return { least: Number(least), most: () => Number(most), text: `unhealthyRange is ${unhealthyRange}` };
}

/** Pending Machines count as well, so that a cluster which fails slowly is not remediated one Machine at a time. */
export function applyLimit(limit: Limit, expected: number, healthy: number): Allowance {
  const count = expected - healthy;
  const most = limit.most(expected);
  const allowed = limit.least <= count && count <= most;
  const facts = `${count} of ${expected} Machines are not healthy, and ${limit.text}.`;
  return {
    allowed,
    remediationsAllowed: allowed ? most - count : 0,
    message: allowed ? facts : `Remediation is not allowed: ${facts}`,
  };
}
