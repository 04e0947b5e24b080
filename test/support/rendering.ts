import pino from "pino";
import type { KubeClient } from "../../shared/kube/kube-client.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { onKubernetes } from "../../workers/hosts/kubernetes-hosts.ts";
import { mysqlCluster } from "../../workers/hosts/pxc/cluster/mysql-cluster.ts";

/** Runs the cluster workflow of the `kubernetes` platform once, against an API server that starts no pods. Gives its writes. */
export async function renderCluster(real: KubeClient, id: { namespace: string; name: string }): Promise<string[]> {
  const writes: string[] = [];
  const noting = (verb: "create" | "apply" | "patch" | "replaceStatus" | "delete") => {
    const call = real[verb] as (...args: unknown[]) => unknown;
    return (kind: { kind: string }, target: { name?: string; metadata?: { name: string } }, more?: unknown) => {
      writes.push(`${verb} ${kind.kind}/${target.metadata?.name ?? target.name}`);
      return call(kind, target, more);
    };
  };
  const verbs = ["create", "apply", "patch", "replaceStatus", "delete"] as const;
  const kube: KubeClient = { ...real, ...Object.fromEntries(verbs.map((verb) => [verb, noting(verb)])) };
  const seams = onKubernetes({ kube, agent: { name: "refloat:test" } });
  const services = { kube, ...seams, log: pino({ level: "silent" }), enqueue: async () => {} };
  await mysqlCluster(services)({ kind: pxcClusterKind.kind, ...id });
  return writes;
}
