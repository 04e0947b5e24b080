import type { NewObject } from "../../../../shared/kube/kube-client.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { Container, StatefulSet } from "../../../../shared/resources/workloads.ts";
import { MEMBER_ENV, MEMBER_PORT, type MemberInput, READY_PATH } from "../../../agent/protocol/member-report.ts";
import { AGENT_ENV } from "../../../agent/protocol/protocol.ts";
import { type AgentImage, agentPodSpec } from "../../../platform/kubernetes/agent-pod.ts";
import { marksOf } from "../../../platform/kubernetes/marks.ts";
import { fieldVariable } from "../../../platform/kubernetes/pod-basics.ts";
import { allowingRoot } from "../../../platform/kubernetes/security-context.ts";
import { digestOf } from "../../../platform/kubernetes/write-object.ts";
import {
  componentLabels,
  DATA_DIR,
  DATA_VOLUME,
  MEMBER_CONTAINER,
  MEMBER_PORTS,
  membersName,
  unreadyServiceName,
} from "../objects/names.ts";
import { affinityOf } from "../pods/affinity.ts";
import { agentOptions } from "../pods/cluster-pod.ts";
import { claimTemplates, dataVolume } from "../pods/data-volume.ts";
import { CONFIGURATION_KEY, ownedBy } from "./cluster-objects.ts";
import { type ClusterRecord, RECORD, recordText } from "./cluster-record.ts";
import { joinAdditions, type PodAddition } from "./pod-addition.ts";

/** On a member's pod: the ticket with which it may start the cluster. It reads this as a file. */
export const ORDER = "refloat.dev/bootstrap";

const CONFIGURATION_DIR = "/etc/refloat/configuration";
const ORDER_DIR = "/etc/refloat/order";
const DEFAULT_GRACE_SECONDS = 600;
const PORTS = { ...MEMBER_PORTS, sst: 4444, "write-set": 4567, ist: 4568, readiness: MEMBER_PORT };

export const READINESS_PROBE = {
  httpGet: { path: READY_PATH, port: MEMBER_PORT },
  periodSeconds: 1,
  timeoutSeconds: 5,
};

export interface MembersPlan {
  replicas: number;
  record: ClusterRecord;
  live?: StatefulSet;
  additions?: PodAddition[];
  /** In place of `spec.pxc.image`. */
  image?: string;
  /** The update strategy, in Kubernetes' own shape. */
  updateStrategy?: object;
}

/** The pods' template depends on neither the size nor the record, so neither restarts a member. */
export function memberStatefulSet(cluster: PxcCluster, agent: AgentImage, now: MembersPlan): NewObject {
  const { namespace, name } = cluster.metadata;
  const pxc = cluster.spec?.pxc ?? {};
  const wake = { queue: "cluster", key: { kind: cluster.kind, namespace, name } } as const;
  const labels = componentLabels(name, "pxc");
  const added = joinAdditions([dataVolume("pxc", DATA_VOLUME, pxc.volumeSpec, now.live), ...(now.additions ?? [])]);
  const annotations = { "refloat.dev/configuration": digestOf(pxc.configuration ?? ""), ...added.annotations };
  return {
    metadata: {
      ...ownedBy(cluster, membersName(name)),
      ...marksOf(wake, { labels, annotations: { [RECORD]: recordText(now.record) } }),
    },
    spec: {
      replicas: now.replicas,
      serviceName: membersName(name),
      // No member is ready until all have told their positions, so none may wait for another to be.
      podManagementPolicy: "Parallel",
      selector: { matchLabels: labels },
      updateStrategy: now.updateStrategy,
      template: {
        metadata: marksOf(wake, { labels, annotations }, pxc),
        spec: podSpec(cluster, agent, added, now.image),
      },
      volumeClaimTemplates: claimTemplates("pxc", added.claims, now.live),
    },
  };
}

function podSpec(cluster: PxcCluster, agent: AgentImage, added: Required<PodAddition>, image?: string): object {
  const { namespace, name } = cluster.metadata;
  const pxc = cluster.spec?.pxc ?? {};
  const input: MemberInput = {
    cluster: `${namespace}/${name}`,
    peers: `${unreadyServiceName(name)}.${namespace}.svc`,
    configurationFile: `${CONFIGURATION_DIR}/${CONFIGURATION_KEY}`,
    orderFile: `${ORDER_DIR}/ticket`,
    ...added.input,
  };
  const order = { path: "ticket", fieldRef: { fieldPath: `metadata.annotations['${ORDER}']` } };
  const spec = agentPodSpec({
    agent,
    container: MEMBER_CONTAINER,
    action: "runMember",
    input,
    env: [
      { name: AGENT_ENV.dataDir, value: DATA_DIR },
      fieldVariable(MEMBER_ENV.name, "metadata.name"),
      fieldVariable(MEMBER_ENV.address, "status.podIP"),
      // The entrypoint shares the server's memory limit, and makes little garbage.
      { name: "NODE_OPTIONS", value: "--max-semi-space-size=1" },
      ...added.env,
    ],
    mounts: [
      { name: DATA_VOLUME, mountPath: DATA_DIR },
      { name: "config", mountPath: CONFIGURATION_DIR, source: { configMap: { name: membersName(name) } } },
      { name: "order", mountPath: ORDER_DIR, source: { downwardAPI: { items: [order] } } },
      ...added.mounts,
    ],
    options: agentOptions(cluster, "pxc", { ...pxc, image: image ?? pxc.image, affinity: affinityOf(cluster, "pxc") }),
    extra: {
      ports: Object.entries(PORTS).map(([port, containerPort]) => ({ name: port, containerPort })),
      readinessProbe: READINESS_PROBE,
      ...added.container,
    },
  });
  return {
    ...spec,
    initContainers: (spec.initContainers as Container[]).map((container) => {
      const whole = { ...container, ...added.init };
      return { ...whole, securityContext: allowingRoot(whole.securityContext) };
    }),
    containers: [...(spec.containers as object[]), ...added.sidecars],
    volumes: [...(spec.volumes as object[]), ...added.volumes],
    terminationGracePeriodSeconds: pxc.gracePeriod ?? DEFAULT_GRACE_SECONDS,
  };
}
