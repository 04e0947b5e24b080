import { AGENT_COMMAND, AGENT_DIR } from "../../../shared/agent-command.ts";
import { taskImage } from "../../../shared/database/image.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { PxcCluster } from "../../../shared/resources/pxc-cluster.ts";
import { secretRefsIn } from "../../../shared/secret-ref.ts";
import { namesNoSecret } from "../../../shared/storage/own-identity.ts";
import { AGENT_ENV, secretEnvName } from "../../agent/protocol.ts";
import type { PodOptions } from "../platform.ts";
import { containerBasics, podBasics } from "./pod-basics.ts";

/** The image that brings the agent into a pod. */
export interface AgentImage {
  name: string;
  pullPolicy?: string;
}

export interface EnvVar {
  name: string;
  value?: string;
  valueFrom?: object;
}

export interface Mount {
  name: string;
  mountPath: string;
  subPath?: string;
  readOnly?: boolean;
  /** Left out where a StatefulSet supplies the volume. */
  source?: object;
}

export interface AgentPod {
  agent: AgentImage;
  /** Gives what `options` leaves out. */
  cluster?: PxcCluster;
  container: string;
  action: string;
  input: unknown;
  env: EnvVar[];
  mounts: Mount[];
  options?: PodOptions;
  /** More fields of the container, such as ports and probes. */
  extra?: object;
}

const AGENT_VOLUME = "refloat-agent";
const END_FILE = "/dev/termination-log";

/** A pod's spec in which the agent runs one action, inside the database's own image. */
export function agentPodSpec(pod: AgentPod): Record<string, unknown> {
  const { agent, options = {} } = pod;
  const members = pod.cluster?.spec?.pxc ?? {};
  const image = options.image ?? (pod.cluster && taskImage(pod.cluster));
  if (!image) throw new Refusal("InvalidSpec", "spec.pxc.image is missing. Set it to the database's image.");
  const agentMount = { name: AGENT_VOLUME, mountPath: AGENT_DIR, source: { emptyDir: {} } };
  const mounts = [agentMount, { name: "tmp", mountPath: "/tmp", source: { emptyDir: {} } }, ...pod.mounts];
  // The same resources in both containers keep the pod's quality of service, and satisfy a quota.
  const common = containerBasics({
    resources: options.resources,
    containerSecurityContext: options.containerSecurityContext ?? members.containerSecurityContext,
  });
  return {
    ...podBasics({
      ...options,
      imagePullSecrets: options.imagePullSecrets ?? members.imagePullSecrets,
      podSecurityContext: options.podSecurityContext ?? members.podSecurityContext,
      tolerations: options.tolerations ?? members.tolerations,
    }),
    // As process 1 the agent would miss a SIGTERM that came while Node started, and run on to the end of its grace period.
    shareProcessNamespace: true,
    volumes: mounts.filter(({ source }) => source).map(({ name, source }) => ({ ...source, name })),
    initContainers: [
      {
        name: "install-agent",
        image: agent.name,
        imagePullPolicy: agent.pullPolicy,
        args: ["install-agent", AGENT_DIR],
        volumeMounts: [{ name: agentMount.name, mountPath: AGENT_DIR }],
        ...common,
      },
      ...(options.alsoPull ? [{ ...pullContainer(options.alsoPull, options), ...common }] : []),
    ],
    containers: [
      {
        name: pod.container,
        image,
        imagePullPolicy: options.imagePullPolicy ?? members.imagePullPolicy,
        command: AGENT_COMMAND,
        env: environment(pod),
        volumeMounts: mounts.map(({ source, ...mount }) => mount),
        ...common,
        ...pod.extra,
      },
    ],
  };
}

/** It runs the agent's Node, the one program that is known to be there. */
function pullContainer(image: string, { imagePullPolicy }: PodOptions): object {
  return {
    name: "pull-image",
    image,
    imagePullPolicy,
    command: [...AGENT_COMMAND.slice(0, -1), "--version"],
    volumeMounts: [{ name: AGENT_VOLUME, mountPath: AGENT_DIR }],
  };
}

function environment({ action, input, env, options }: AgentPod): EnvVar[] {
  const users = ((options?.env ?? []) as EnvVar[]).filter(({ name }) => !String(name).startsWith("REFLOAT_"));
  const secrets = secretRefsIn(input).map((ref) => ({
    name: secretEnvName(ref),
    valueFrom: { secretKeyRef: { name: ref.secretName, key: ref.secretKey, optional: ref.optional } },
  }));
  // Kubernetes would read `$(NAME)` and `$$` in a value. In JSON a dollar can only be inside a string.
  const task = JSON.stringify({ action, input }).replaceAll("$", "\\u0024");
  return [
    ...users,
    { name: AGENT_ENV.task, value: task },
    { name: AGENT_ENV.endFile, value: END_FILE },
    // Members have no storage, and one more variable would restart them.
    ...(namesNoSecret(input) ? [{ name: AGENT_ENV.ownIdentity, value: "true" }] : []),
    ...env,
    ...secrets,
  ];
}
