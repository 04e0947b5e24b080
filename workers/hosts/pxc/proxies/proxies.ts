import { Refusal } from "../../../../shared/errors.ts";
import { ADOPT } from "../../../../shared/resources/annotations.ts";
import { isPaused, type PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { isOurs } from "../../../platform/kubernetes/write-object.ts";
import type { Run } from "../../../runtime/run.ts";
import type { Capability } from "../cluster/capability.ts";
import { proxyProblems, proxySize } from "../cluster/spec-rules.ts";
import { invalidSpec, specRefusal } from "../members/check-spec.ts";
import { findWorkload, mayAdopt } from "../objects/owned-objects.ts";
import type { ProxyKind } from "./proxy.ts";
import { keepProxy, type ProxyObjects, removeProxy, writeProxy } from "./proxy-objects.ts";
import { proxyPods } from "./proxy-pods.ts";
import { proxyFindings } from "./proxy-status.ts";

/** Runs one kind of proxy while the spec enables it. It takes no Lease, since no operation goes through a proxy. */
export function proxyCapability(proxy: ProxyKind): Capability {
  const { name } = proxy;
  return {
    name,
    async tend({ run, view }) {
      const { spec, status, metadata } = run.object;
      if (!spec?.[name]?.enabled) {
        if (!status?.[name] && status?.observedGeneration === metadata.generation) return {};
        // HAProxy stays while the switch to ProxySQL is refused, since the clients need it.
        const live = await findWorkload(run.services.kube, metadata, name);
        if (name === "haproxy" && live && switchRefusal(run.object)) return {};
        await removeProxy({ kube: run.services.kube, cluster: run.object, proxy }, live);
        return { status: { [name]: undefined } };
      }

      const objects = await ensureProxy(run, proxy);
      const pods = objects.statefulSet && (await proxyPods(run.services.kube, objects.statefulSet));
      return proxyFindings(run.object, name, { ...objects, pods, membersHost: view.host });
    },
  };
}

async function ensureProxy(run: Run<PxcCluster>, proxy: ProxyKind): Promise<ProxyObjects> {
  const { kube, hosts } = run.services;
  const cluster = (await hosts.withPlatform?.(run.object)) ?? run.object;
  const members = await findWorkload(kube, cluster.metadata, "pxc");
  // Without Refloat's own members no proxy is made. The members' status says why.
  if (!members || !isOurs(members)) return {};
  const live = await findWorkload(kube, cluster.metadata, proxy.name);
  if (live && !isOurs(live) && !mayAdopt(cluster)) {
    const message = `StatefulSet ${live.metadata.name} was not made by Refloat, which leaves it as it is. To replace it, set the cluster's annotation ${ADOPT} to "true".`;
    return { refusal: new Refusal("ForeignObject", message) };
  }
  const replicas = isPaused(cluster) ? 0 : proxySize(cluster, proxy.name);
  const replacesHaproxy = proxy.name === "proxysql" && !live && (await findWorkload(kube, cluster.metadata, "haproxy"));
  const refusal = proxyProblems(cluster)[0] ?? (replacesHaproxy ? switchRefusal(cluster) : undefined);
  const site = { kube, cluster, proxy };
  if (!refusal && !specRefusal(cluster)) return writeProxy(site, replicas, live);
  return { ...(await keepProxy(site, replicas, live && isOurs(live) ? live : undefined)), refusal };
}

/** ProxySQL signs clients in itself, and cannot with the password hashes that 8.0 makes by default. */
function switchRefusal({ spec, status }: PxcCluster): Refusal | undefined {
  if (!spec?.proxysql?.enabled || !status?.pxc?.version?.startsWith("8.0.")) return undefined;
  return invalidSpec(
    "spec.proxysql.enabled would replace HAProxy on MySQL 8.0, whose accounts may not work through ProxySQL. Go back to HAProxy, or give them mysql_native_password and disable both proxies first.",
  );
}
