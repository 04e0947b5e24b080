import type { Kind, KubeObject } from "../kube/kube-client.ts";

/* The parts of Kubernetes' own kinds that this platform reads. */

export interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
}

export interface Termination {
  exitCode: number;
  reason?: string;
  message?: string;
}

export interface ContainerState {
  waiting?: { reason?: string; message?: string };
  running?: { startedAt?: string };
  terminated?: Termination;
}

export interface ContainerStatus {
  name: string;
  ready: boolean;
  restartCount: number;
  state?: ContainerState;
  lastState?: ContainerState;
}

export interface Pod extends KubeObject {
  spec: { nodeName?: string } & Partial<PodSpec>;
  status?: {
    phase?: string;
    podIP?: string;
    reason?: string;
    message?: string;
    conditions?: Condition[];
    initContainerStatuses?: ContainerStatus[];
    containerStatuses?: ContainerStatus[];
  };
}

export interface Job extends KubeObject {
  status?: { failed?: number; succeeded?: number; conditions?: Condition[] };
}

export interface Deployment extends KubeObject {
  spec: { replicas: number };
  status?: { conditions?: Condition[] };
}

export interface KeySelector {
  name: string;
  key: string;
}

export interface Container {
  name: string;
  image: string;
  imagePullPolicy?: string;
  command?: string[];
  args?: string[];
  env?: { name: string; value?: string; valueFrom?: { secretKeyRef?: KeySelector; configMapKeyRef?: KeySelector } }[];
  envFrom?: { prefix?: string; secretRef?: { name: string }; configMapRef?: { name: string } }[];
  ports?: { name?: string; containerPort: number }[];
  volumeMounts?: { name: string; mountPath: string; subPath?: string; readOnly?: boolean }[];
  securityContext?: object;
}

export interface PodSpec {
  containers: Container[];
  initContainers?: Container[];
  volumes?: {
    name: string;
    persistentVolumeClaim?: object;
    hostPath?: { path?: string };
    secret?: { secretName?: string; items?: { key: string; path: string }[] };
    configMap?: { name: string };
  }[];
  securityContext?: object;
  serviceAccountName?: string;
  imagePullSecrets?: object[];
  runtimeClassName?: string;
  nodeSelector?: Record<string, string>;
  tolerations?: object[];
}

export interface StatefulSet extends KubeObject {
  spec: {
    replicas: number;
    selector: { matchLabels?: Record<string, string> };
    serviceName?: string;
    template: { metadata?: { labels?: Record<string, string>; annotations?: Record<string, string> }; spec: PodSpec };
    ordinals?: { start?: number };
    updateStrategy?: { type?: string; rollingUpdate?: { partition?: number } };
    persistentVolumeClaimRetentionPolicy?: { whenScaled?: string; whenDeleted?: string };
    volumeClaimTemplates?: {
      metadata?: { name?: string };
      spec?: { resources?: { requests?: { storage?: string } } };
    }[];
  };
  status?: { observedGeneration?: number; updateRevision?: string; replicas?: number; readyReplicas?: number };
}

export interface Service extends KubeObject {
  spec: { type?: string; clusterIP?: string; selector?: Record<string, string>; ports?: object[] };
  status?: { loadBalancer?: { ingress?: { hostname?: string; ip?: string }[] } };
}

export interface ConfigMap extends KubeObject {
  data?: Record<string, string>;
}

export const podKind: Kind<Pod> = { apiVersion: "v1", kind: "Pod", plural: "pods" };
export const serviceKind: Kind<Service> = { apiVersion: "v1", kind: "Service", plural: "services" };
export const configMapKind: Kind<ConfigMap> = { apiVersion: "v1", kind: "ConfigMap", plural: "configmaps" };
export const jobKind: Kind<Job> = { apiVersion: "batch/v1", kind: "Job", plural: "jobs" };
export const deploymentKind: Kind<Deployment> = { apiVersion: "apps/v1", kind: "Deployment", plural: "deployments" };
export const statefulSetKind: Kind<StatefulSet> = {
  apiVersion: "apps/v1",
  kind: "StatefulSet",
  plural: "statefulsets",
};
export const disruptionBudgetKind: Kind = {
  apiVersion: "policy/v1",
  kind: "PodDisruptionBudget",
  plural: "poddisruptionbudgets",
};
