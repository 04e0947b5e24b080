import { usersSecretName } from "../../../../shared/engines/mysql/system-users.ts";
import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import { type Secret, secretKind } from "../../../../shared/resources/core.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { ComponentSpec } from "../../../../shared/resources/percona/pxc-components.ts";
import { TLS_USES } from "../../../agent/protocol/member-settings.ts";
import { allowingRoot } from "../../../platform/kubernetes/security-context.ts";
import { tlsSecretName } from "../members/mounted-files.ts";
import { internalSecretName, type Workload, workloadName } from "../objects/names.ts";
import { type PodPart, stampOf } from "./pod-part.ts";

/* What a user may ask of members' and proxies' pods alike. */

/** Percona's images look for the hook here by themselves. */
const HOOK_DIR = "/opt/percona/hookscript";
const TIMINGS = [
  "initialDelaySeconds",
  "periodSeconds",
  "timeoutSeconds",
  "successThreshold",
  "failureThreshold",
  "terminationGracePeriodSeconds",
];

/** The Secrets that shape a workload's pods, where they exist. */
export interface PodSecrets {
  variables?: Secret;
  /** A Secret with the name of the workload's ConfigMap, which takes that ConfigMap's place. */
  configuration?: Secret;
  /** Read only for the containers that sign in somewhere. */
  users?: Secret;
  internal?: Secret;
  /** Read only for ProxySQL, which loads them once. */
  certificates?: Secret[];
}

export async function readPodSecrets(kube: KubeClient, cluster: PxcCluster, workload: Workload): Promise<PodSecrets> {
  const { namespace, name } = cluster.metadata;
  const read = (secret: string): Promise<Secret | undefined> => kube.get(secretKind, { namespace, name: secret });
  const monitored = cluster.spec?.pmm?.enabled;
  const [variables, configuration, users, internal] = await Promise.all([
    read(cluster.spec?.[workload]?.envVarsSecret || `${name}-env-vars-${workload}`),
    read(workloadName(name, workload)),
    monitored ? read(usersSecretName(cluster)) : undefined,
    monitored || workload === "proxysql" ? read(internalSecretName(name)) : undefined,
  ]);
  const uses = workload === "proxysql" ? TLS_USES : [];
  const found = await Promise.all(uses.map((use) => read(tlsSecretName(cluster, use))));
  // A users Secret may happen to have that name, and must not be taken for settings.
  const settings = configuration?.data?.root ? undefined : configuration;
  return { variables, configuration: settings, users, internal, certificates: found.flatMap((it) => it ?? []) };
}

/** Adds the user's sidecars to `parts`. As under Percona's operator, one whose name is taken is left out. */
export function withSidecars(workload: Workload, spec: ComponentSpec, parts: PodPart[]): PodPart[] {
  const { sidecars = [], sidecarVolumes, sidecarPVCs = [], lifecycle } = spec;
  const taken = [workload, ...parts.flatMap((part) => part.sidecars ?? []).map((it) => (it as { name: string }).name)];
  const clashing = sidecars.filter(({ name }) => taken.includes(String(name)));
  const warnings = clashing.map(({ name }) => ({
    reason: "SidecarLeftOut",
    message: `spec.${workload}.sidecars has one named ${name}, and so has the pod already. Rename it.`,
  }));
  const claims = sidecarPVCs.map((claim) => ({
    metadata: claim.metadata,
    spec: { accessModes: ["ReadWriteOnce"], ...(claim.spec as object) },
  }));
  const kept = sidecars
    .filter((sidecar) => !clashing.includes(sidecar))
    .map((sidecar) => ({ ...sidecar, securityContext: allowingRoot(sidecar.securityContext as object | undefined) }));
  return [...parts, { sidecars: kept, volumes: sidecarVolumes, claims, container: { lifecycle }, warnings }];
}

export function extraClaimsPart({ extraPVCs = [] }: ComponentSpec): PodPart {
  const mounts = extraPVCs.map(({ name = "", claimName, mountPath = "", subPath, readOnly }) => ({
    ...{ name, mountPath, subPath, readOnly },
    source: { persistentVolumeClaim: { claimName } },
  }));
  return { mounts };
}

export function variablesPart(
  workload: Workload,
  { envVarsSecret }: ComponentSpec,
  { variables }: PodSecrets,
): PodPart {
  if (variables) {
    const annotations = { "refloat.dev/variables": stampOf(variables) };
    return { annotations, container: { envFrom: variablesFrom(variables) } };
  }
  if (!envVarsSecret) return {};
  const message = `spec.${workload}.envVarsSecret names Secret ${envVarsSecret}, which does not exist. The pods run without it until it does.`;
  return { warnings: [{ reason: "SecretMissing", message }] };
}

export function variablesFrom(secret: Secret | undefined): object[] | undefined {
  return secret && [{ secretRef: { name: secret.metadata.name, optional: true } }];
}

/** A volume with the Secret's settings as `file`: those under that key, or else under its first. */
export function secretConfiguration(
  secret: Secret | undefined,
  file: string,
): (PodPart & { source: object }) | undefined {
  const keys = Object.keys(secret?.data ?? {}).sort();
  const key = keys.includes(file) ? file : keys[0];
  if (!secret || !key) return undefined;
  const { name } = secret.metadata;
  const message = `Secret ${name} has several keys, and only ${key} is read. Put all the settings there.`;
  return {
    source: { secret: { secretName: name, items: [{ key, path: file }] } },
    annotations: { "refloat.dev/secret-configuration": stampOf(secret, [key]) },
    warnings: keys.length > 1 ? [{ reason: "KeysIgnored", message }] : [],
  };
}

/** With `command`, a shell reads the hook and then becomes that program, so the hook can set variables for it. */
export function hookPart(
  cluster: PxcCluster,
  component: Workload | "logcollector",
  command?: readonly string[],
): PodPart {
  const script = cluster.spec?.[component]?.hookScript;
  if (!script) return {};
  const name = `${cluster.metadata.name}-${component}-hookscript`;
  return {
    configMaps: { [name]: { "hook.sh": script } },
    mounts: [{ name: `${component}-hookscript`, mountPath: HOOK_DIR, source: { configMap: { name } } }],
    container: command && { command: ["/bin/sh", "-c", `. ${HOOK_DIR}/hook.sh; exec "$@"`, "hook", ...command] },
  };
}

/** A probe with the user's timing. What the probe checks stays Refloat's. */
export function timed(probe: object, given: Record<string, unknown> = {}, delaySeconds?: number): object {
  const timings = Object.entries(given).filter(([field]) => TIMINGS.includes(field));
  return { ...probe, ...(delaySeconds ? { initialDelaySeconds: delaySeconds } : {}), ...Object.fromEntries(timings) };
}
