import type { Kind, KubeClient } from "../../../shared/kube/kube-client.ts";
import { type PostgresCluster, postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import { jobKind, type Pod, podKind, statefulSetKind } from "../../../shared/resources/workloads.ts";
import type { Layout } from "../../agent/upgrade/pod/layout.ts";
import type { InstanceAccess, Instances } from "../postgres/contract.ts";

/* Crunchy's names, labels and paths. */

export const CRUNCHY_LABEL = "postgres-operator.crunchydata.com/";
export const CRUNCHY_CONTAINER = "database";
export const INSTANCE_LABEL = `${CRUNCHY_LABEL}instance`;
export const CRUNCHY_LAYOUT: Layout = { home: "/pgdata/pg{version}", shelf: "/pgdata/.refloat" };

/** Its pg_hba.conf wants TLS, and lets only this user replicate, by certificate. Every instance mounts these files. */
export const CRUNCHY_TLS: Pick<InstanceAccess, "tls" | "replication"> = {
  tls: { caFile: "/pgconf/tls/ca.crt" },
  replication: {
    user: "_crunchyrepl",
    certFile: "/pgconf/tls/replication/tls.crt",
    keyFile: "/pgconf/tls/replication/tls.key",
  },
};

const endpointsKind: Kind = { apiVersion: "v1", kind: "Endpoints", plural: "endpoints" };
/** Patroni 4 renamed the role. */
const LEADER_ROLES = ["master", "primary"];

/** Those of Crunchy's own upgrade Jobs, which users' network policies and dashboards select. */
export function crunchyJobLabels(job: {
  upgrade: string;
  cluster: string;
  version: number;
  onReplica: boolean;
}): Record<string, string> {
  return {
    // A label holds less than a name does.
    [`${CRUNCHY_LABEL}pgupgrade`]: job.upgrade.slice(0, 63).replace(/[-.]+$/, ""),
    [`${CRUNCHY_LABEL}cluster`]: job.cluster,
    [`${CRUNCHY_LABEL}role`]: job.onReplica ? "removedata" : "pgupgrade",
    [`${CRUNCHY_LABEL}version`]: String(job.version),
  };
}

function labelled({ metadata }: PostgresCluster, more: string): { namespace: string; labelSelector: string } {
  return { namespace: metadata.namespace, labelSelector: `${CRUNCHY_LABEL}cluster=${metadata.name},${more}` };
}

export function crunchyPods(kube: KubeClient, cluster: PostgresCluster): Promise<Pod[]> {
  return kube.list(podKind, labelled(cluster, INSTANCE_LABEL));
}

/** The operator records the primary only for a shutdown. Until then Patroni's label on its pod tells. */
export async function crunchyInstances(kube: KubeClient, cluster: PostgresCluster): Promise<Instances> {
  const names = (await kube.list(statefulSetKind, labelled(cluster, INSTANCE_LABEL))).map((set) => set.metadata.name);
  const pods = cluster.spec?.shutdown ? [] : await crunchyPods(kube, cluster);
  const leader = pods.find(({ metadata }) => LEADER_ROLES.includes(metadata.labels?.[`${CRUNCHY_LABEL}role`] ?? ""));
  const named = leader?.metadata.labels?.[INSTANCE_LABEL] ?? cluster.status?.startupInstance;
  const primary = names.find((name) => name === named);
  return { primary, replicas: names.filter((name) => name !== primary).sort() };
}

export async function forgetHistory(kube: KubeClient, cluster: PostgresCluster): Promise<void> {
  // They hold the old system identifier, and Patroni will not run data that has another.
  for (const { metadata } of await kube.list(endpointsKind, labelled(cluster, `${CRUNCHY_LABEL}patroni`))) {
    await kube.delete(endpointsKind, metadata);
  }
  // Without these two the operator takes a new backup, and builds no replica from one of the other version.
  const backups = labelled(cluster, `${CRUNCHY_LABEL}pgbackrest-backup=replica-create`);
  for (const { metadata } of await kube.list(jobKind, backups)) {
    await kube.delete(jobKind, metadata, { propagationPolicy: "Background" });
  }
  const live = await kube.get(postgresClusterKind, cluster.metadata);
  if (!live?.status?.pgbackrest?.repos?.length) return;
  const status = { ...live.status, pgbackrest: { ...live.status.pgbackrest, repos: [] } };
  await kube.replaceStatus(postgresClusterKind, { ...live, status });
}
