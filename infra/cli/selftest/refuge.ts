import { Refusal } from "../../../shared/errors.ts";
import type { KubeClient, KubeObject } from "../../../shared/kube/kube-client.ts";
import { type Lease, leaseKind } from "../../../shared/resources/core.ts";
import type { PxcCluster } from "../../../shared/resources/percona/pxc-cluster.ts";
import { type Container, deploymentKind, type PodSpec, podKind } from "../../../shared/resources/workloads.ts";
import { PERCONA_LEASE } from "../../../workers/hosts/pxc/beside/percona-lease.ts";
import { findWorkload } from "../../../workers/hosts/pxc/objects/owned-objects.ts";
import { isOurs } from "../../../workers/platform/kubernetes/write-object.ts";
import { leaseHolder } from "../../../workers/runtime/lease-holder.ts";
import { unlessForbidden } from "./volumes.ts";

/** Percona's operator would take a new cluster in a namespace that it serves, so the copy goes into a new one. */
export interface Refuge {
  /** The pods of the release that serves the database. Absent if that serves every namespace, and so the new one. */
  release?: { namespace: string; worker: PodSpec; valkey?: PodSpec };
}

interface Component extends KubeObject {
  spec: { replicas: number; template: { spec: PodSpec } };
}

const LABEL = "app.kubernetes.io";

/** Undefined where the copy can stand beside the database. */
export async function findRefuge(kube: KubeClient, { metadata }: PxcCluster): Promise<Refuge | undefined> {
  const { namespace } = metadata;
  const members = await findWorkload(kube, metadata, "pxc");
  const isTheirs = members !== undefined && !isOurs(members);
  return (await isServedByPercona(kube, namespace)) || isTheirs ? findRelease(kube, namespace) : undefined;
}

async function isServedByPercona(kube: KubeClient, namespace: string): Promise<boolean> {
  const fieldSelector = `metadata.name=${PERCONA_LEASE}`;
  const leases =
    (await unlessForbidden(kube.list(leaseKind, { fieldSelector }))) ??
    (await kube.list(leaseKind, { namespace, fieldSelector }));
  let isServed = false;
  for (const lease of leases) {
    const home = lease.metadata.namespace;
    if (!(await leaseHolder(kube, PERCONA_LEASE, [])(home))) continue;
    const watched = await watchedBy(kube, lease);
    if (watched?.length === 0) {
      throw new Refusal(
        "PerconaServesAll",
        `Percona's operator in namespace ${home} serves every namespace, so it would take the throw-away cluster wherever that is made. Set its WATCH_NAMESPACE to the namespaces of your databases, with commas between them, and run this again.`,
      );
    }
    isServed ||= home === namespace || (watched?.includes(namespace) ?? true);
  }
  return isServed;
}

/** The namespaces of the operator that holds this Lease: none for all, and undefined if its pod cannot be read. */
async function watchedBy(kube: KubeClient, { metadata, spec }: Lease): Promise<string[] | undefined> {
  const id = { namespace: metadata.namespace, name: spec?.holderIdentity?.split("_")[0] ?? "" };
  const pod = await unlessForbidden(kube.get(podKind, id));
  const variable = pod && watchVariable(pod.spec as unknown as PodSpec);
  if (!variable) return undefined;
  return "valueFrom" in variable ? [metadata.namespace] : namespacesIn(variable);
}

async function findRelease(kube: KubeClient, namespace: string): Promise<Refuge> {
  const components = (await kube.list(deploymentKind, { labelSelector: `${LABEL}/name=refloat` })) as Component[];
  const roleOf = ({ metadata }: Component): string | undefined => metadata.labels?.[`${LABEL}/component`];
  for (const { metadata, spec } of components.filter((one) => roleOf(one) === "worker")) {
    const served = namespacesIn(watchVariable(spec.template.spec));
    if (served.length === 0) return {};
    if (!served.includes(namespace)) continue;
    const valkey = components.find((one) => roleOf(one) === "valkey" && one.metadata.namespace === metadata.namespace);
    return {
      release: { namespace: metadata.namespace, worker: spec.template.spec, valkey: valkey?.spec.template.spec },
    };
  }
  throw new Refusal(
    "NotInstalled",
    `No release of Refloat serves namespace ${namespace}. Install the Helm chart first.`,
  );
}

type Variable = NonNullable<Container["env"]>[number];

function watchVariable({ containers }: PodSpec): Variable | undefined {
  return containers.flatMap(({ env = [] }) => env).findLast(({ name }) => name === "WATCH_NAMESPACE");
}

function namespacesIn(variable: Variable | undefined): string[] {
  return variable?.value?.match(/[^,\s]+/g) ?? [];
}
