import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import type { Connection } from "../../../shared/resources/policy/connection.ts";
import { podKind } from "../../../shared/resources/workloads.ts";
import { AGENT_ENV } from "../../agent/protocol/protocol.ts";
import type { EnvVar, Mount } from "../../platform/kubernetes/agent-pod.ts";
import { variables } from "../../platform/kubernetes/pod-basics.ts";
import { atOwnersLevel, ownerOf, refuseSinglePodClaims } from "../../platform/kubernetes/tasks/shared-volume.ts";
import type { TaskSite } from "../../platform/kubernetes/tasks/task-job.ts";
import type { PodOptions, Task } from "../../platform/platform.ts";
import type { Instance } from "../postgres/instance.ts";

/** The task has scratch folders of its own, and the downward API would name a container that it lacks. */
const UNSHARED = ["emptyDir", "downwardAPI", "ephemeral"];

/** The names of a task's own volumes. */
const TAKEN_NAMES = ["tmp", "scratch", "storage"];

/** A task on one instance's volumes, and on its node while it runs. */
export async function instanceTaskSite(kube: KubeClient, task: Task, instance: Instance): Promise<TaskSite> {
  const pod = await kube.get(podKind, { namespace: task.namespace, name: instance.podName });
  const mounts = instanceMounts(instance);
  if (pod) await refuseSinglePodClaims(kube, task.namespace, mounts.flatMap(claimNameOf));
  const own = instanceOptions(instance, task.pod);
  const options = pod ? atOwnersLevel(own, ownerOf(pod, instance.container.name)) : own;
  return { mounts, options, node: pod?.spec.nodeName };
}

export function claimNameOf({ source }: Mount): string | [] {
  return (source as { persistentVolumeClaim?: { claimName: string } })?.persistentVolumeClaim?.claimName ?? [];
}

/** Every volume of the database's container at its usual path: data, WAL, tablespaces, certificates, configuration. */
export function instanceMounts({ set, podName, container }: Instance): Mount[] {
  const sourceOf = (volume: string): object | undefined => {
    if (set.spec.volumeClaimTemplates?.some(({ metadata }) => metadata?.name === volume)) {
      return { persistentVolumeClaim: { claimName: `${volume}-${podName}` } };
    }
    const found = set.spec.template.spec.volumes?.find(({ name }) => name === volume);
    return found && !UNSHARED.some((type) => type in found) ? found : undefined;
  };
  const all = (container.volumeMounts ?? []).filter(({ name, mountPath }) => mountPath !== "/tmp" && sourceOf(name));
  return all.map(({ name, mountPath, subPath, readOnly }, index) => ({
    name: TAKEN_NAMES.includes(name) ? `server-${name}` : name,
    mountPath,
    subPath,
    readOnly,
    // One volume may be mounted several times.
    source: all.findIndex((mount) => mount.name === name) === index ? sourceOf(name) : undefined,
  }));
}

/** The task's own options, over those that let the instance's pod run and open its files. */
export function instanceOptions({ set, container }: Instance, own: PodOptions = {}): PodOptions {
  const pod = set.spec.template.spec;
  return {
    ...own,
    image: own.image ?? container.image,
    imagePullPolicy: own.imagePullPolicy ?? container.imagePullPolicy,
    imagePullSecrets: own.imagePullSecrets ?? pod.imagePullSecrets,
    tolerations: own.tolerations ?? pod.tolerations,
    nodeSelector: pod.nodeSelector,
    serviceAccountName: pod.serviceAccountName,
    runtimeClassName: own.runtimeClassName ?? pod.runtimeClassName,
    podSecurityContext: {
      ...pod.securityContext,
      // With Always, each task's start would let the group write to the data folder, and no server starts on that.
      fsGroupChangePolicy: "OnRootMismatch",
    },
    containerSecurityContext: container.securityContext ?? {},
  };
}

export function onData(dataDir: string, workDir: string): EnvVar[] {
  return variables({ [AGENT_ENV.dataDir]: dataDir, [AGENT_ENV.workDir]: workDir, [AGENT_ENV.asOwner]: "true" });
}

export function programsOf({ programs }: Connection): EnvVar[] {
  return programs ? variables({ [AGENT_ENV.postgresBin]: programs }) : [];
}
