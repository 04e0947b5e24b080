import { endpointHostsFor } from "../../../shared/http/endpoint-hosts.ts";
import { secretRefsIn } from "../../../shared/kube/secret-ref.ts";
import { AGENT_COMMAND, AGENT_DIR } from "../../../shared/resources/agent-command.ts";
import { namesNoSecret } from "../../../shared/storage/own-identity.ts";
import { AGENT_ENV, secretEnvName } from "../../agent/protocol/protocol.ts";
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
  container: string;
  action: string;
  input: unknown;
  env: EnvVar[];
  mounts: Mount[];
  /** The pod's options, which must name the image. */
  options: PodOptions;
  /** More fields of the container, such as ports and probes. */
  extra?: object;
}

export const AGENT_VOLUME = "refloat-agent";
const END_FILE = "/dev/termination-log";

/** A pod's spec in which the agent runs one action, inside the database's own image. */
export function agentPodSpec(pod: AgentPod): Record<string, unknown> {
  const { agent, options } = pod;
  const agentMount = { name: AGENT_VOLUME, mountPath: AGENT_DIR, source: { emptyDir: {} } };
  const mounts = [agentMount, { name: "tmp", mountPath: "/tmp", source: { emptyDir: {} } }, ...pod.mounts];
  // The same resources in both containers keep the pod's quality of service, and satisfy a quota.
  const common = containerBasics(options);
  const { besideUnlabelled } = options;
  return {
    ...podBasics(options),
    // As process 1 the agent would miss a SIGTERM that came while Node started, and run on to the end of its grace period.
    shareProcessNamespace: true,
    volumes: mounts.filter(({ source }) => source).map(({ name, source }) => ({ ...source, name })),
    initContainers: [
      {
        name: "install-agent",
        image: agent.name,
        imagePullPolicy: agent.pullPolicy,
        args: ["install-agent", AGENT_DIR],
        env: besideUnlabelled && [{ name: AGENT_ENV.besideUnlabelled, value: besideUnlabelled }],
        volumeMounts: [{ name: agentMount.name, mountPath: AGENT_DIR }],
        ...common,
      },
      ...(options.alsoPull ? [{ ...pullContainer(options.alsoPull, options), ...common }] : []),
    ],
    containers: [
      {
        name: pod.container,
        image: options.image,
        imagePullPolicy: options.imagePullPolicy,
        command: AGENT_COMMAND,
        env: environment(pod),
        volumeMounts: mounts.map(({ source, ...mount }) => mount),
        ...common,
        ...pod.extra,
      },
    ],
  };
}

/** A container that only makes the node pull an image. It runs the agent's Node, which is known to be there. */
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
  const users = ((options.env ?? []) as EnvVar[]).filter(({ name }) => !String(name).startsWith("REFLOAT_"));
  return [
    ...users,
    taskVariable(action, input),
    { name: AGENT_ENV.endFile, value: END_FILE },
    // Members have no storage, and one more variable would restart them.
    ...(namesNoSecret(input) ? [{ name: AGENT_ENV.ownIdentity, value: "true" }] : []),
    ...Object.entries(endpointHostsFor(input)).map(([name, value]) => ({ name, value })),
    ...env,
    ...secretVariables(input),
  ];
}

export function taskVariable(action: string, input: unknown): EnvVar {
  // Kubernetes would read `$(NAME)` and `$$` in a value. In JSON a dollar can only be inside a string.
  return { name: AGENT_ENV.task, value: JSON.stringify({ action, input }).replaceAll("$", "\\u0024") };
}

export function secretVariables(input: unknown): EnvVar[] {
  return secretRefsIn(input).map((ref) => ({
    name: secretEnvName(ref),
    valueFrom: { secretKeyRef: { name: ref.secretName, key: ref.secretKey, optional: ref.optional } },
  }));
}
