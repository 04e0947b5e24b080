import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import { type Secret, secretKind } from "../../../../shared/resources/core.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import {
  type Bundle,
  ENCRYPTED_KEY,
  REVISION_KEY,
  TLS_USES,
  type TlsUse,
  tlsKey,
} from "../../../agent/protocol/member-settings.ts";
import { digestOf, writeObject } from "../../../platform/kubernetes/write-object.ts";
import { ownedBy } from "../members/cluster-objects.ts";
import { TLS_MARK, tlsInEffectName } from "../members/mounted-files.ts";
import { secretData, secretText } from "./bundle.ts";
import type { TlsState } from "./plan-tls.ts";

/** Present until every member that serves has loaded the Secret. An idle cluster's logs need not be read. */
const LOADING = "refloat.dev/loading";

export interface StoredTls {
  state: TlsState;
  loading: boolean;
}

export function revisionOf({ bundles }: TlsState): string {
  return digestOf(TLS_USES.map((use) => [bundles?.[use].ca, bundles?.[use].cert]));
}

export function readTls(secret: Secret): StoredTls {
  const bundle = (use: TlsUse): Bundle => {
    const text = (part: keyof Bundle): string => secretText(secret, tlsKey(use, part));
    return { ca: text("ca"), cert: text("cert"), key: text("key") };
  };
  const { annotations } = secret.metadata;
  const encrypted = secretText(secret, ENCRYPTED_KEY) === "true";
  const bundles = { client: bundle("client"), cluster: bundle("cluster") };
  return {
    state: bundles.client.cert ? { bundles, encrypted, restartMark: annotations?.[TLS_MARK] } : { encrypted },
    loading: annotations?.[LOADING] !== undefined,
  };
}

export async function writeTls(
  kube: KubeClient,
  cluster: PxcCluster,
  { state, loading }: StoredTls,
  live: Secret | undefined,
): Promise<void> {
  const { bundles, encrypted, restartMark } = state;
  const texts = { [ENCRYPTED_KEY]: String(encrypted), [REVISION_KEY]: revisionOf(state) };
  const files = TLS_USES.flatMap((use) =>
    (["ca", "cert", "key"] as const).flatMap((part) => (bundles ? [[tlsKey(use, part), bundles[use][part]]] : [])),
  );
  const annotations = { ...(restartMark && { [TLS_MARK]: restartMark }), ...(loading && { [LOADING]: "true" }) };
  const metadata = { ...ownedBy(cluster, tlsInEffectName(cluster.metadata.name)), annotations };
  await writeObject(kube, secretKind, { metadata, data: secretData({ ...texts, ...Object.fromEntries(files) }) }, live);
}
