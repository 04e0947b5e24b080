import { isDeepStrictEqual } from "node:util";
import type { Bundle, TlsUse } from "../../../agent/protocol/member-settings.ts";
import { digestOf } from "../../../platform/kubernetes/write-object.ts";
import { certificatesIn, joinPem } from "./bundle.ts";

export type Bundles = Record<TlsUse, Bundle>;

/** What the members are given. */
export interface TlsState {
  bundles?: Bundles;
  /** Galera and state transfers use TLS. */
  encrypted: boolean;
  /** Goes into the pods' template. Only a restart turns TLS on or off, or ends what an old authority let in. */
  restartMark?: string;
}

export interface TlsSituation {
  /** Undefined turns TLS off. */
  wanted: Bundles | undefined;
  /** No member runs or is about to. */
  stopped: boolean;
  /** Every member that serves with TLS has loaded the present state. */
  confirmed: boolean;
}

/** Members with and without encryption cannot talk, so that changes only while the cluster is stopped. */
export function nextTls(current: TlsState, { wanted, stopped, confirmed }: TlsSituation): TlsState {
  if (stopped) return settled(wanted, wanted !== undefined);
  const { bundles, encrypted } = current;
  if (!wanted) return encrypted ? current : settled(undefined, false);
  if (!bundles) return settled(wanted, encrypted);
  const next = {
    client: nextBundle(bundles.client, wanted.client, confirmed),
    cluster: nextBundle(bundles.cluster, wanted.cluster, confirmed),
  };
  return isDeepStrictEqual(next, wanted) ? settled(wanted, encrypted) : { ...current, bundles: next };
}

/** All members trust a new CA before any shows its certificate, and all show one before the old CA is dropped. */
function nextBundle(current: Bundle, wanted: Bundle, confirmed: boolean): Bundle {
  const ca = joinPem(current.ca, wanted.ca);
  if (ca !== current.ca) return { ...current, ca };
  if (!confirmed) return current;
  return current.cert === wanted.cert ? wanted : { ...wanted, ca };
}

function settled(bundles: Bundles | undefined, encrypted: boolean): TlsState {
  if (!bundles) return { encrypted };
  const keys = certificatesIn(bundles.cluster.ca).map(({ publicKey }) =>
    publicKey.export({ type: "spki", format: "pem" }),
  );
  return { bundles, encrypted, restartMark: digestOf([...new Set(keys)].sort()) };
}
