import type { PxcCluster } from "../../resources/percona/pxc-cluster.ts";
import { redact } from "./redact.ts";
import { newClaimSpec } from "./references.ts";
import type { Definition } from "./schema.ts";

type Open = Record<string, unknown>;

/** These reach the outside, or name Secrets that are the original's own. */
const NOT_CLONED =
  /^(expose.*|replicationChannels|sidecar.*|envVarsSecret|ssl.*SecretName|vaultSecretName|service(Type|Annotations|Labels)|loadBalancer.*|labels)$/;

/** A cluster's spec without what acts on the outside: its storages, schedules, channels, users and exposure. */
export function definePxc({ metadata, spec = {} }: PxcCluster): Pick<Definition, "object" | "leftOut"> {
  const { crVersion, platform, unsafeFlags, allowUnsafeConfigurations, updateStrategy, tls, backup = {} } = spec;
  const leftOut: string[] = [];
  const component = (name: "pxc" | "haproxy" | "proxysql"): Open | undefined => {
    if (!spec[name]) return undefined;
    const entries = Object.entries(spec[name] as Open);
    leftOut.push(...entries.flatMap(([field]) => (NOT_CLONED.test(field) ? `spec.${name}.${field}` : [])));
    const kept = Object.fromEntries(entries.filter(([field]) => !NOT_CLONED.test(field)));
    const claim = (kept.volumeSpec as { persistentVolumeClaim?: object } | undefined)?.persistentVolumeClaim;
    return { ...kept, volumeSpec: claim && { persistentVolumeClaim: newClaimSpec(claim) } };
  };
  const { image, imagePullSecrets, serviceAccountName } = backup;
  const kept = {
    ...{ crVersion, platform, unsafeFlags, allowUnsafeConfigurations, updateStrategy },
    tls: tls && { enabled: tls.enabled },
    pxc: component("pxc"),
    haproxy: component("haproxy"),
    proxysql: component("proxysql"),
    backup: { image, imagePullSecrets, serviceAccountName },
  };
  leftOut.push(...["users", "pmm", "logcollector"].flatMap((field) => (field in spec ? `spec.${field}` : [])));
  return { object: { metadata: { name: metadata.name }, spec: redact(kept) }, leftOut };
}
