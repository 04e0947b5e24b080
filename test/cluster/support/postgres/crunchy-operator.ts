import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../../../shared/errors.ts";
import { isConflict, type Kind } from "../../../../shared/kube/kube-client.ts";
import { secretKind } from "../../../../shared/resources/core.ts";
import { type PostgresCluster, postgresClusterKind } from "../../../../shared/resources/crunchy/postgres-cluster.ts";
import { jobKind, serviceKind, statefulSetKind } from "../../../../shared/resources/workloads.ts";
import type { ClusterWorld } from "../cluster-world.ts";
import { SANDBOX_IMAGE } from "../images/names.ts";
import { isReady, type Pod, podKind } from "../pods.ts";
import { issueCertificates } from "./certificates.ts";
import { CLAIM, clusterSpec, instanceSet, instancesOf, P, VOLUMES } from "./crunchy-objects.ts";
import { PASSWORD, sqlAt } from "./database.ts";

const claimKind: Kind = { apiVersion: "v1", kind: "PersistentVolumeClaim", plural: "persistentvolumeclaims" };
const endpointsKind: Kind = { apiVersion: "v1", kind: "Endpoints", plural: "endpoints" };

/**
 * Plays Crunchy's operator and Patroni for one PostgreSQL 14 cluster with a replica. Like them it knows nothing of
 * Refloat's annotations. `faults` gathers what would have kept the real ones from running the cluster.
 */
export async function startCrunchyCluster(world: ClusterWorld, name: string, { superuser = true } = {}) {
  const { kube, namespace } = world;
  const instances = instancesOf(name);
  const faults = new Set<string>();
  const marked = (suffix: string, label: string, value: string) => ({
    ...world.id(`${name}-${suffix}`),
    labels: { [`${P}cluster`]: name, [`${P}${label}`]: value },
  });

  const [server, replication] = await issueCertificates(`${name}-primary`, "_crunchyrepl");
  const login = { user: "postgres", password: PASSWORD };
  const secrets = {
    "cluster-cert": server,
    "replication-cert": replication,
    bootstrap: login,
    ...(superuser && { "pguser-postgres": login }),
  };
  for (const [suffix, stringData] of Object.entries(secrets)) {
    await kube.create(secretKind, { metadata: world.id(`${name}-${suffix}`), stringData });
  }
  for (const instance of Object.values(instances)) {
    for (const volume of Object.keys(VOLUMES))
      await kube.create(claimKind, { metadata: world.id(`${instance}-${volume}`), spec: CLAIM });
  }
  const selector = { [`${P}cluster`]: name, [`${P}role`]: "master" };
  await kube.create(serviceKind, {
    metadata: world.id(`${name}-primary`),
    spec: { selector, ports: [{ port: 5432 }] },
  });
  await kube.create(postgresClusterKind, { metadata: world.id(name), spec: clusterSpec(14) });

  /** Patroni takes the lead only on data with the system identifier that its Endpoints record. */
  async function elect(pod: Pod) {
    const query = "SELECT system_identifier::text AS id FROM pg_control_system()";
    const [found] = await sqlAt({ host: pod.status?.podIP, ssl: { rejectUnauthorized: false } }, query).catch(() => []);
    if (!found) return;
    const metadata = { ...marked("config", "patroni", `${name}-ha`), annotations: { initialize: found.id } };
    const recorded = (await kube.get(endpointsKind, metadata)) ?? (await kube.create(endpointsKind, { metadata }));
    if (recorded.metadata.annotations?.initialize !== found.id) faults.add("Patroni found another system identifier.");
    await kube.patch(podKind, pod.metadata, { metadata: { labels: { [`${P}role`]: "master" } } });
  }

  /** Replicas are built from the backup of this Job, which is made only for a repository without a stanza. */
  async function backUp({ spec, status }: PostgresCluster) {
    const version = String(spec?.postgresVersion);
    const metadata = { ...marked("backup", "pgbackrest-backup", "replica-create"), annotations: { version } };
    const template = { spec: { restartPolicy: "Never", containers: [{ name: "backup", image: SANDBOX_IMAGE }] } };
    if (!status?.pgbackrest?.repos?.length && !(await kube.get(jobKind, metadata))) {
      await kube.create(jobKind, { metadata, spec: { suspend: true, template } });
    }
    const backup = await kube.get(jobKind, metadata);
    if (backup?.metadata.annotations?.version !== version) faults.add(`There is no backup of version ${version}.`);
  }

  const applied = new Map<string, string>();
  async function reconcile() {
    const cluster = (await kube.get(postgresClusterKind, world.id(name))) as PostgresCluster;
    const pods = await kube.list(podKind, { namespace, labelSelector: `${P}cluster=${name},${P}instance` });
    const primary = pods.find(({ metadata }) => metadata.name === `${instances.primary}-0`);
    const leads = primary?.metadata.labels?.[`${P}role`] === "master";
    const shutdown = cluster.spec?.shutdown === true;
    if (primary && isReady(primary) && !leads && !shutdown) await elect(primary);
    if (leads && !shutdown) await backUp(cluster);

    // Replicas stop first and start last.
    const sizes = {
      primary: !shutdown || pods.some((pod) => pod !== primary) ? 1 : 0,
      replica: !shutdown && leads ? 1 : 0,
    };
    for (const role of ["primary", "replica"] as const) {
      const set = instanceSet(cluster, role, sizes[role]);
      if (applied.get(role) !== JSON.stringify(set)) await kube.apply(statefulSetKind, set);
      applied.set(role, JSON.stringify(set));
    }

    const { startupInstance, ...rest } = cluster.status ?? {};
    const startup = leads ? shutdown && instances.primary : startupInstance;
    const status = {
      ...rest,
      ...(startup && { startupInstance: startup }),
      ...(leads && !shutdown && { pgbackrest: { repos: [{ name: "repo1", stanzaCreated: true }] } }),
      observedGeneration: cluster.metadata.generation,
      instances: [{ name: "one", replicas: pods.length, readyReplicas: pods.filter(isReady).length }],
    };
    if (!isDeepStrictEqual(status, cluster.status))
      await kube.replaceStatus(postgresClusterKind, { ...cluster, status });
  }

  let running = true;
  const loop = (async () => {
    for (; running; await sleep(500)) {
      await reconcile().catch(
        (error) => isConflict(error) || console.error(`Operator of ${name}: ${messageOf(error)}`),
      );
    }
  })();
  return {
    ...instances,
    faults,
    async stop() {
      running = false;
      await loop;
    },
  };
}
