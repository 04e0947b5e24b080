/**
 * A cluster's identity is its server id, and on MariaDB the GTID domain of what it commits. It is 1 until the cluster
 * becomes a replica, and then a multiple of 100 of its own. Each member has another domain for its local writes.
 */
export const USUAL_IDENTITY = 1;

const STEP = 100;
const FIRST_OWN = 1000;
const OWN_COUNT = 20_000_000;

export function ownIdentity(clusterUid: string): number {
  return FIRST_OWN + STEP * (Number.parseInt(clusterUid.slice(0, 8), 16) % OWN_COUNT);
}

export function localDomain(identity: number, ordinal: number): number {
  return (identity === USUAL_IDENTITY ? STEP : identity + 1) + ordinal;
}

/** The server id in the GTIDs of a domain. */
export function identityOfDomain(domain: number): number {
  return domain < FIRST_OWN ? USUAL_IDENTITY : domain - (domain % STEP);
}
