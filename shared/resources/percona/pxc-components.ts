import { z } from "zod";
import { fields, flag, integer, intOrString, open, openList, text, textMap, texts } from "../fields.ts";
import { podFields, volumeSchema } from "../policy/storage-spec.ts";

/* The blocks of a PerconaXtraDBCluster that describe its pods and Services. */

export const imageFields = { image: text, imagePullPolicy: text, imagePullSecrets: openList, serviceAccountName: text };

export const exposeSchema = fields({
  enabled: flag,
  type: text,
  labels: textMap,
  annotations: textMap,
  loadBalancerIP: text,
  loadBalancerClass: text,
  loadBalancerSourceRanges: texts,
  externalTrafficPolicy: text,
  internalTrafficPolicy: text,
  trafficPolicy: text.describe("The older name of externalTrafficPolicy."),
});

/** What members and proxies have alike. */
export const componentFields = {
  size: integer,
  ...imageFields,
  ...podFields,
  affinity: fields({ antiAffinityTopologyKey: text, advanced: open }),
  configuration: text,
  volumeSpec: volumeSchema,
  podDisruptionBudget: fields({ maxUnavailable: intOrString, minAvailable: intOrString }),
  gracePeriod: integer,
  envVarsSecret: text,
  hookScript: text,
  livenessDelaySec: integer,
  readinessDelaySec: integer,
  livenessProbes: open,
  readinessProbes: open,
  lifecycle: open,
  sidecars: openList,
  sidecarVolumes: openList,
  sidecarPVCs: openList,
  sidecarResources: open,
  extraPVCs: z.array(fields({ name: text, claimName: text, mountPath: text, subPath: text, readOnly: flag })),
  serviceLabels: textMap,
  serviceAnnotations: textMap,
};

/** With the older spellings of the main Service's options. */
const proxyFields = {
  ...componentFields,
  enabled: flag,
  serviceType: text,
  externalTrafficPolicy: text,
  loadBalancerIP: text,
  loadBalancerSourceRanges: texts,
};

export const haproxySchema = fields({
  ...proxyFields,
  configuration: text.describe("HAProxy's global, defaults and frontend sections, in place of Refloat's."),
  healthCheck: fields({ interval: integer.describe("Milliseconds between checks."), rise: integer, fall: integer }),
  exposePrimary: exposeSchema,
  exposeReplicas: exposeSchema.extend({ onlyReaders: flag.optional() }),
  replicasServiceEnabled: flag,
  replicasServiceType: text,
  replicasServiceLabels: textMap,
  replicasServiceAnnotations: textMap,
  replicasExternalTrafficPolicy: text,
  replicasLoadBalancerIP: text,
  replicasLoadBalancerSourceRanges: texts,
});

export const proxysqlSchema = fields({ ...proxyFields, expose: exposeSchema });

const sidecarFields = {
  enabled: flag,
  image: text,
  imagePullPolicy: text,
  resources: open,
  containerSecurityContext: open,
};

export const pmmSchema = fields({
  ...sidecarFields,
  serverHost: text,
  serverUser: text,
  customClusterName: text,
  pxcParams: text,
  proxysqlParams: text,
  livenessProbes: open,
  readinessProbes: open,
});

export const logCollectorSchema = fields({ ...sidecarFields, configuration: text, hookScript: text });

export type Expose = z.infer<typeof exposeSchema>;
export type ComponentSpec = z.infer<ReturnType<typeof fields<typeof componentFields>>>;
export type HaproxySpec = z.infer<typeof haproxySchema>;
export type ProxysqlSpec = z.infer<typeof proxysqlSchema>;
