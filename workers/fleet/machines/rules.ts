import { Refusal } from "../../../shared/errors.ts";
import type { OwnerReference } from "../../../shared/kube/kube-client.ts";
import {
  CLUSTER_API_GROUP,
  capiClusterKind,
  GUARD_DATABASES,
  type HealthCheck,
  type HealthCheckSpec,
} from "../../../shared/resources/fleet/cluster-api.ts";
import { parseDuration } from "../../../shared/time/duration.ts";
import { type Limit, readLimit } from "./limit.ts";
import { readSelector, type Selects } from "./selector.ts";

export interface Timeout {
  ms: number;
  /** As the user wrote it. */
  text: string;
}

/** A check's spec, with the defaults and the validation that Cluster API keeps in its webhook. */
export type TemplateRef = Pick<OwnerReference, "apiVersion" | "kind" | "name">;

export interface Rules {
  selects: Selects;
  conditions: { type: string; status: string; timeout: Timeout }[];
  /** Off when it is 0. */
  startup: Timeout;
  limit: Limit;
  template?: TemplateRef;
  /** The longest hold. Without it the guard is off. */
  guard?: Timeout;
}

export const CHECK_FIELDS = [
  ...["clusterName", "selector", "unhealthyConditions", "nodeStartupTimeout"],
  ...["maxUnhealthy", "unhealthyRange", "remediationTemplate"],
];

const SHORTEST_STARTUP_MS = 30_000;

export function readRules({ metadata, spec = {} }: HealthCheck): Rules {
  if (!isClusterName(spec.clusterName))
    throw invalid(`spec.clusterName is "${spec.clusterName ?? ""}". Set it to the name of a Cluster.`);
  const owner = metadata.ownerReferences?.find(isCluster);
  if (owner && owner.name !== spec.clusterName)
    throw invalid(`spec.clusterName cannot be changed. Set it back to "${owner.name}", and create another check.`);
  const startup = readTimeout(spec.nodeStartupTimeout ?? "10m", "spec.nodeStartupTimeout");
  if (startup.ms > 0 && startup.ms < SHORTEST_STARTUP_MS)
    throw invalid(`spec.nodeStartupTimeout is "${startup.text}". Set it to 30s or more, or to 0 to turn it off.`);
  const hold = metadata.annotations?.[GUARD_DATABASES];
  const guard = hold === undefined ? undefined : readTimeout(hold, `The annotation ${GUARD_DATABASES}`);
  return {
    selects: readSelector(spec),
    conditions: readConditions(spec),
    startup,
    limit: readLimit(spec),
    template: readTemplate(spec, metadata.namespace),
    guard: guard?.ms ? guard : undefined,
  };
}

/** A Cluster's name must also be a label's value. */
export function isClusterName(name = ""): boolean {
  return /^[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?$/.test(name);
}

export function isCluster({ apiVersion, kind }: OwnerReference): boolean {
  return kind === capiClusterKind.kind && apiVersion.startsWith(`${CLUSTER_API_GROUP}/`);
}

function readConditions({ unhealthyConditions = [] }: HealthCheckSpec): Rules["conditions"] {
  const example = '{type: Ready, status: "False", timeout: 5m}';
  if (unhealthyConditions.length === 0) throw invalid(`spec.unhealthyConditions is empty. Add one like ${example}.`);
  return unhealthyConditions.map(({ type, status, timeout = "" }, index) => {
    const field = `spec.unhealthyConditions[${index}]`;
    if (!type || !status) throw invalid(`${field} lacks its type or its status. Write it like ${example}.`);
    return { type, status, timeout: readTimeout(timeout, `${field}.timeout`) };
  });
}

function readTimeout(text: string, field: string): Timeout {
  const ms = parseDuration(text, "go");
  if (ms === undefined) throw invalid(`${field} is "${text}". Write a duration like 300s, 5m or 1h30m.`);
  return { ms, text };
}

function readTemplate({ remediationTemplate }: HealthCheckSpec, own: string): TemplateRef | undefined {
  if (!remediationTemplate) return undefined;
  const { apiVersion = "", kind = "", name, namespace } = remediationTemplate;
  const field = "spec.remediationTemplate";
  // These two become part of a request's path.
  if (!/^[a-z0-9][a-z0-9.-]*\/[a-z][a-z0-9-]*$/.test(apiVersion))
    throw invalid(`${field}.apiVersion is "${apiVersion}". Write it as GROUP/VERSION.`);
  if (!/^[A-Za-z][A-Za-z0-9]*Template$/.test(kind))
    throw invalid(`${field}.kind is "${kind}". Name a kind that ends in Template.`);
  if (!name) throw invalid(`${field}.name is empty. Set it to the template's name.`);
  if (namespace && namespace !== own)
    throw invalid(`${field}.namespace is "${namespace}". Put the template in the check's own namespace, ${own}.`);
  return { apiVersion, kind, name };
}

function invalid(message: string): Refusal {
  return new Refusal("InvalidSpec", message);
}
