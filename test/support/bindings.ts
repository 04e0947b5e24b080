import { findCondition } from "../../shared/kube/conditions.ts";
import type { Kind, KubeObject } from "../../shared/kube/kube-client.ts";
import { namespaceKind } from "../../shared/resources/core.ts";
import {
  type ResourceBinding,
  resourceBindingKind,
  type Work,
  workKind,
} from "../../shared/resources/fleet/resource-binding.ts";
import { readSettings } from "../../shared/settings.ts";
import { binding } from "../../workers/fleet/binding/binding.ts";
import { type Manifest, manifestOf } from "../../workers/fleet/binding/works/manifest.ts";
import { bindingOf } from "../../workers/fleet/binding/works/works.ts";
import type { Services } from "../../workers/runtime/run.ts";
import { capturedLog } from "./captured-log.ts";
import type { Sandbox } from "./sandbox.ts";

type Workload = KubeObject & { spec?: Record<string, unknown> };

export const configMapKind: Kind<KubeObject & { data?: Record<string, string> }> = {
  apiVersion: "v1",
  kind: "ConfigMap",
  plural: "configmaps",
};
export const deploymentKind: Kind<Workload> = { apiVersion: "apps/v1", kind: "Deployment", plural: "deployments" };
export const jobKind: Kind<Workload> = { apiVersion: "batch/v1", kind: "Job", plural: "jobs" };

const containers = [{ name: "main", image: "example" }];
export const DEPLOYMENT_SPEC = {
  selector: { matchLabels: { app: "web" } },
  template: { metadata: { labels: { app: "web" } }, spec: { containers } },
};
export const JOB_SPEC = { template: { spec: { restartPolicy: "Never", containers } } };

/** Sandboxes share the hub, so each names its members after itself. */
export async function registerMember(hub: Sandbox, suffix: string) {
  const name = `${hub.namespace}-${suffix}`;
  await hub.kube.apply(namespaceKind, { metadata: { name: `karmada-es-${name}` } });
  return name;
}

export const clustersNamed = (...members: string[]) => members.map((name) => ({ name }));

/** A binding with its template's name. */
export function bind(hub: Sandbox, { apiVersion, kind }: Kind, name: string, spec: object, bindingName = name) {
  return hub.create(resourceBindingKind, bindingName, { resource: { apiVersion, kind, name }, ...spec });
}

export const conditionOf = ({ status }: ResourceBinding, type: string) => findCondition(status?.conditions, type);

export const memberIn = ({ status }: ResourceBinding, member: string) =>
  status?.aggregatedStatus?.find(({ clusterName }) => clusterName === member);

/** Those that are not being deleted, by member. */
export async function worksOf(hub: Sandbox, name: string) {
  const works = (await hub.kube.list(workKind)).filter((work) => {
    const owner = bindingOf(work);
    return owner.namespace === hub.namespace && owner.name === name && !work.metadata.deletionTimestamp;
  });
  return Object.fromEntries(works.map((work) => [work.metadata.namespace.replace("karmada-es-", ""), work]));
}

/** Runs the workflow once in the test's own process. It resolves to how many writes that took. */
export function bindingRunner(hub: Sandbox, env: Record<string, string> = {}) {
  let writes = 0;
  const kube = new Proxy(hub.kube, {
    get(target, method: keyof Sandbox["kube"]) {
      if (["create", "apply", "patch", "replaceStatus", "delete"].includes(method)) writes++;
      return target[method];
    },
  });
  const services = { kube, log: capturedLog().log } as unknown as Services;
  const reconcile = binding(services, { settings: readSettings(env), queues: { setTicks: async () => {} } });
  return async (name: string) => {
    writes = 0;
    await reconcile({ kind: resourceBindingKind.kind, ...hub.id(name) });
    return writes;
  };
}

/** Reports on a Work, as Karmada's own controllers would. */
export function reportOn(hub: Sandbox, work: Work, applied: string, status?: object) {
  const { apiVersion, kind, metadata } = manifestOf(work) as Manifest;
  const { name, namespace } = metadata;
  const identifier = { ordinal: 0, version: apiVersion, kind, resource: kind, name, namespace };
  const lastTransitionTime = "2026-03-01T12:00:00Z";
  const conditions = [
    { type: "Applied", status: applied, reason: "Said", message: `It is ${applied}.`, lastTransitionTime },
  ];
  const reported = { conditions, manifestStatuses: [{ identifier, status, health: "Healthy" }] };
  return hub.kube.replaceStatus(workKind, { ...work, status: reported } as Work);
}
