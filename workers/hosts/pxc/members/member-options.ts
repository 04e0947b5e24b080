import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import { AGENT_COMMAND } from "../../../../shared/resources/agent-command.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { StatefulSet } from "../../../../shared/resources/workloads.ts";
import { minorVersion } from "../../../../shared/schedule/labels.ts";
import { ALIVE_PATH, MEMBER_PORT } from "../../../agent/protocol/member-report.ts";
import type { MembersWarning } from "../../host.ts";
import { specProblems } from "../cluster/spec-rules.ts";
import { logCollectorPart } from "../pods/log-collector.ts";
import { memoryTuningPart } from "../pods/memory-tuning.ts";
import { pmmPart } from "../pods/pmm.ts";
import { type PodPart, writeConfigMaps } from "../pods/pod-part.ts";
import {
  extraClaimsPart,
  hookPart,
  type PodSecrets,
  readPodSecrets,
  secretConfiguration,
  timed,
  variablesPart,
  withSidecars,
} from "../pods/user-parts.ts";
import { CONFIGURATION_KEY } from "./cluster-objects.ts";
import type { PodAddition } from "./pod-addition.ts";
import { READINESS_PROBE } from "./stateful-set.ts";

const SECRET_CONFIGURATION_DIR = "/etc/refloat/secret-configuration";
/** Where Percona's manual puts the keyring's settings. */
const VAULT_DIR = "/etc/mysql/vault-keyring-secret";
const LIVENESS_DELAY_SECONDS = 300;
const NO_CLAIM =
  "The members' data is on no claim, so it can be neither backed up nor restored, and an emptyDir is lost when the cluster pauses. Use spec.pxc.volumeSpec.persistentVolumeClaim for data that matters.";

/** Writes the files that the user's pod options need, and gives what they add to the members' pods. */
export async function ensureMemberOptions(
  kube: KubeClient,
  cluster: PxcCluster,
  live: StatefulSet | undefined,
): Promise<{ additions: PodAddition[]; warnings: MembersWarning[] }> {
  const problems = specProblems(cluster);
  // A cluster that has served goes on, without the part that is wrong.
  if (problems[0] && !live && !cluster.status?.pxc?.version) throw problems[0];
  const warnings: MembersWarning[] = problems.map(({ reason, message }) => ({ reason, message }));
  if (!cluster.spec?.pxc?.volumeSpec?.persistentVolumeClaim)
    warnings.push({ reason: "DataNotOnClaims", message: NO_CLAIM });

  const parts = memberParts(cluster, await readPodSecrets(kube, cluster, "pxc"));
  const files = await writeConfigMaps(kube, cluster, "pxc", parts);
  return { additions: [...parts, files], warnings: [...warnings, ...parts.flatMap((part) => part.warnings ?? [])] };
}

export function memberParts(cluster: PxcCluster, secrets: PodSecrets): PodPart[] {
  const { pxc = {}, initContainer = {}, vaultSecretName } = cluster.spec ?? {};
  const vault = { secretName: vaultSecretName || `${cluster.metadata.name}-vault`, optional: true };
  return withSidecars("pxc", pxc, [
    { init: { resources: initContainer.resources, securityContext: initContainer.containerSecurityContext } },
    { mounts: [{ name: "vault-keyring-secret", mountPath: VAULT_DIR, source: { secret: vault } }] },
    configurationPart(secrets),
    memoryTuningPart(cluster),
    passwordPluginPart(cluster),
    probesPart(cluster),
    hookPart(cluster, "pxc", AGENT_COMMAND),
    variablesPart("pxc", pxc, secrets),
    extraClaimsPart(pxc),
    logCollectorPart(cluster),
    pmmPart(cluster, "pxc", secrets),
  ]);
}

function configurationPart(secrets: PodSecrets): PodPart {
  const found = secretConfiguration(secrets.configuration, CONFIGURATION_KEY);
  if (!found) return {};
  return {
    ...found,
    mounts: [{ name: "secret-config", mountPath: SECRET_CONFIGURATION_DIR, source: found.source }],
    input: { configurationFile: `${SECRET_CONFIGURATION_DIR}/${CONFIGURATION_KEY}` },
  };
}

/** Before 1.19, Percona's operator gives accounts the older plugin where ProxySQL has to check their passwords. */
function passwordPluginPart(cluster: PxcCluster): PodPart {
  const isOlder = (minorVersion(cluster) ?? Number.POSITIVE_INFINITY) < 19;
  return isOlder && cluster.spec?.proxysql?.enabled ? { input: { nativePasswords: true } } : {};
}

/** A liveness probe is added only if the user asks for one: the entrypoint already ends when its server does. */
function probesPart(cluster: PxcCluster): PodPart {
  const { readinessProbes, readinessDelaySec, livenessProbes = {}, livenessDelaySec } = cluster.spec?.pxc ?? {};
  const alive = { httpGet: { path: ALIVE_PATH, port: MEMBER_PORT }, timeoutSeconds: 5 };
  const isAsked = livenessDelaySec || Object.keys(livenessProbes).length > 0;
  return {
    container: {
      readinessProbe: timed(READINESS_PROBE, readinessProbes, readinessDelaySec),
      livenessProbe: isAsked ? timed(alive, livenessProbes, livenessDelaySec ?? LIVENESS_DELAY_SECONDS) : undefined,
    },
  };
}
