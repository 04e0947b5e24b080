import type { Database } from "../../../shared/database/database.ts";
import type { ProtectedCluster } from "../../../shared/database/readers/postgres.ts";
import { postgresSecretName } from "../../../shared/engines/mysql/system-users.ts";
import type { Kind, KubeClient } from "../../../shared/kube/kube-client.ts";
import { type PostgresCluster, postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import { jobKind, type Pod, podKind, statefulSetKind } from "../../../shared/resources/workloads.ts";
import type { Layout } from "../../agent/protocol/tasks.ts";
import type { TaskSite } from "../../platform/kubernetes/tasks/task-job.ts";
import type { Task } from "../../platform/platform.ts";
import type { InstanceAccess, Instances, PostgresHost } from "../postgres/contract.ts";
import { accessOf, databaseContainer, type Instance, requireSet } from "../postgres/instance.ts";
import { podMembers } from "../statefulset/pod-members.ts";
import { instanceOptions, instanceTaskSite, onData, programsOf } from "../statefulset/task-site.ts";
import { CLUSTER_WORDS, CRUNCHY_LABEL, clusterObject } from "./cluster-object.ts";

export const INSTANCE_LABEL = `${CRUNCHY_LABEL}instance`;
const CONTAINER = "database";

const ACCESS: Pick<InstanceAccess, "layout" | "tls" | "replication"> = {
  layout: { home: "/pgdata/pg{version}", offlineDir: "/pgdata/.refloat" },
  // Crunchy's pg_hba.conf wants TLS, and lets only this user replicate, by certificate.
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

/** A PostgresCluster that Crunchy's operator runs. Each instance is a StatefulSet of one pod. */
export function crunchyHost(kube: KubeClient, defaultImage: string | undefined): PostgresHost {
  return {
    ...clusterObject(kube),
    words: {
      ...CLUSTER_WORDS,
      versionFields: "spec.image and spec.postgresVersion",
      addPassword: "Add {name: postgres} to the cluster's spec.users",
    },
    async members(database) {
      const { metadata, paused, source } = database;
      const pods = await crunchyPods(kube, database);
      const { primary } = await crunchyInstances(kube, database);
      const { port } = (source as PostgresCluster).spec ?? {};
      return {
        members: await podMembers(kube, pods, { primary, container: CONTAINER, port, nameLabel: INSTANCE_LABEL }),
        wanted: paused ? 0 : database.members.size,
        host: `${metadata.name}-primary.${metadata.namespace}`,
        secretName: postgresSecretName(database),
      };
    },
    async access(database, instance = "") {
      // Refuses an instance that was deleted.
      await crunchyInstance(kube, database, instance);
      return accessOf(database, ACCESS);
    },
    pods: {
      defaultImage,
      instances: (database) => crunchyInstances(kube, database),
      forgetHistory: (database) => forgetHistory(kube, database),
    },
  };
}

export async function crunchyInstance(kube: KubeClient, { metadata }: Database, name: string): Promise<Instance> {
  const set = requireSet(await kube.get(statefulSetKind, { namespace: metadata.namespace, name }), name);
  return { set, podName: `${name}-0`, container: databaseContainer(set, { container: CONTAINER }) };
}

function labelled({ metadata }: Database, more: string): { namespace: string; labelSelector: string } {
  return { namespace: metadata.namespace, labelSelector: `${CRUNCHY_LABEL}cluster=${metadata.name},${more}` };
}

function crunchyPods(kube: KubeClient, cluster: Database): Promise<Pod[]> {
  return kube.list(podKind, labelled(cluster, INSTANCE_LABEL));
}

/** The operator records the primary only for a shutdown. Until then Patroni's label on its pod tells. */
async function crunchyInstances(kube: KubeClient, cluster: Database): Promise<Instances> {
  const names = (await kube.list(statefulSetKind, labelled(cluster, INSTANCE_LABEL))).map((set) => set.metadata.name);
  const pods = cluster.paused ? [] : await crunchyPods(kube, cluster);
  const leader = pods.find(({ metadata }) => LEADER_ROLES.includes(metadata.labels?.[`${CRUNCHY_LABEL}role`] ?? ""));
  const named =
    leader?.metadata.labels?.[INSTANCE_LABEL] ?? (cluster.source as PostgresCluster).status?.startupInstance;
  const primary = names.find((name) => name === named);
  return { primary, replicas: names.filter((name) => name !== primary).sort() };
}

async function forgetHistory(kube: KubeClient, cluster: Database): Promise<void> {
  // Patroni's Endpoints hold the old system identifier, and Patroni will not run data that has another.
  for (const { metadata } of await kube.list(endpointsKind, labelled(cluster, `${CRUNCHY_LABEL}patroni`))) {
    await kube.delete(endpointsKind, metadata);
  }
  // Without the backup's Job and the repos' status, the operator takes a new backup to build replicas from.
  const backups = labelled(cluster, `${CRUNCHY_LABEL}pgbackrest-backup=replica-create`);
  for (const { metadata } of await kube.list(jobKind, backups)) {
    await kube.delete(jobKind, metadata, { propagationPolicy: "Background" });
  }
  const live = await kube.get(postgresClusterKind, cluster.metadata);
  if (!live?.status?.pgbackrest?.repos?.length) return;
  const status = { ...live.status, pgbackrest: { ...live.status.pgbackrest, repos: [] } };
  await kube.replaceStatus(postgresClusterKind, { ...live, status });
}

/** A task of a backup or a restore, in the cluster's image, and on one instance's volumes unless it runs apart. */
export async function clusterSite(kube: KubeClient, task: Task, database: ProtectedCluster): Promise<TaskSite> {
  const { primary, replicas } = await crunchyInstances(kube, database);
  const instance = await crunchyInstance(
    kube,
    database,
    task.instance ?? [primary ?? [], replicas].flat()[task.member] ?? database.metadata.name,
  );
  const programs = programsOf(database.connection);
  if (task.apart) return { options: instanceOptions(instance, task.pod), env: programs };
  const { home, offlineDir } = ACCESS.layout as Layout;
  const env = [...onData(home.replace("{version}", `${database.replicated.version}`), offlineDir), ...programs];
  return { ...(await instanceTaskSite(kube, task, instance)), env };
}
