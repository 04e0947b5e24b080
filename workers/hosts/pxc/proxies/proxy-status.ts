import { isPaused, type PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { selectorOf } from "../../../platform/kubernetes/marks.ts";
import type { MembersWarning } from "../../host.ts";
import type { Findings } from "../cluster/capability.ts";
import { proxySize } from "../cluster/spec-rules.ts";
import type { Ending } from "../cluster/take-turns.ts";
import { componentLabels, type ProxyName, workloadName } from "../objects/names.ts";
import type { ProxyObjects } from "./proxy-objects.ts";
import type { ProxyPods } from "./proxy-pods.ts";

export interface ProxyFacts extends ProxyObjects {
  pods?: ProxyPods;
  membersHost: string;
}

export function proxyFindings(
  cluster: PxcCluster,
  proxy: ProxyName,
  facts: ProxyFacts,
): Findings & Pick<Ending, "refusal"> {
  const { metadata, spec, status } = cluster;
  const { pods, refusal, statefulSet } = facts;
  const name = workloadName(metadata.name, proxy);
  const paused = isPaused(cluster);
  const size = paused ? 0 : proxySize(cluster, proxy);
  const ready = pods?.ready ?? 0;
  const balancer = facts.service?.spec.type === "LoadBalancer" ? facts.service.status?.loadBalancer : undefined;
  const ingress = balancer?.ingress?.[0];
  const address = balancer ? ingress?.hostname || ingress?.ip : `${name}.${metadata.namespace}`;

  const pending = [...(pods?.problems ?? [])];
  if (!pods && !refusal && !paused) pending.push(`${name} starts once the members have their StatefulSet.`);
  if (!address && !paused) pending.push(`Service ${name} has no address from its load balancer yet.`);
  const waiting = paused ? "stopping" : "initializing";
  const state = refusal ? "error" : pending.length > 0 ? waiting : paused ? "paused" : "ready";
  const component = {
    status: state,
    size,
    ready,
    image: statefulSet?.spec.template.spec.containers[0]?.image,
    labelSelectorPath: selectorOf(componentLabels(metadata.name, proxy)),
    message: [...(refusal ? [refusal.message] : []), ...pending].join(" ") || undefined,
  };

  // `status.host` stays on the members' address until a proxy pod is ready.
  const staysPut = status?.host === facts.membersHost && status.pxc?.version !== undefined && ready === 0;
  const host = statefulSet && address && !staysPut ? address : (status?.host ?? facts.membersHost);
  const found = { status: { [proxy]: component, host }, warnings: [...(facts.warnings ?? [])] };
  const asked = spec?.[proxy]?.size;
  if (asked !== undefined && asked < size) found.warnings.push(raisedSize(proxy, asked, size));
  return { ...found, pending, refusal };
}

function raisedSize(proxy: ProxyName, asked: number, size: number): MembersWarning {
  const mend = asked < 1 ? `Set spec.${proxy}.enabled to false for none.` : "Set spec.unsafeFlags.proxySize for one.";
  return { reason: "UnsafeSize", message: `spec.${proxy}.size is ${asked}, and ${size} pods run instead. ${mend}` };
}
