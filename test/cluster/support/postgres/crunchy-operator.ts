import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../../../shared/errors.ts";
import { isConflict, type Kind } from "../../../../shared/kube/kube-client.ts";
import { secretKind } from "../../../../shared/resources/core.ts";
import { type PostgresCluster, postgresClusterKind } from "../../../../shared/resources/crunchy/postgres-cluster.ts";
import { jobKind, statefulSetKind } from "../../../../shared/resources/workloads.ts";
import type { ClusterWorld } from "../cluster-world.ts";
import { SANDBOX_IMAGE } from "../images/names.ts";
import { isReady, podKind } from "../pods.ts";
import { issueCertificates } from "./certificates.ts";
import { CLAIM, clusterSpec, instanceSet, instancesOf, P, VOLUMES } from "./crunchy-objects.ts";
import { PASSWORD } from "./database.ts";

const claimKind: Kind = { apiVersion: "v1", kind: "PersistentVolumeClaim", plural: "persistentvolumeclaims" };

/**
 * Plays Crunchy's operator for one PostgreSQL 14 cluster of two real Patronis. Like that it knows nothing of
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
  const account = `${name}-instance`;
  await world.kubectl("create", "serviceaccount", account);
  const rules = [
    { apiGroups: [""], resources: ["pods", "endpoints", "endpoints/restricted", "services"], verbs: ["*"] },
  ];
  await kube.create(
    { apiVersion: "rbac.authorization.k8s.io/v1", kind: "Role", plural: "roles" },
    { metadata: world.id(account), rules },
  );
  await world.kubectl(
    "create",
    "rolebinding",
    account,
    `--role=${account}`,
    `--serviceaccount=${namespace}:${account}`,
  );
  await kube.create(postgresClusterKind, { metadata: world.id(name), spec: clusterSpec(14) });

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
    const leader = pods.find(({ metadata }) => metadata.labels?.[`${P}role`] === "master")?.metadata.labels?.[
      `${P}instance`
    ];
    const leads = leader !== undefined;
    const shutdown = cluster.spec?.shutdown === true;
    if (leads && !shutdown) await backUp(cluster);

    // The primary stops last and starts first.
    const { startupInstance = cluster.status ? undefined : instances.primary, ...rest } = cluster.status ?? {};
    const startup = leads ? shutdown && leader : startupInstance;
    const sizeOf = (instance: string) =>
      !startup ? 1 : Number(startup === instance && !(shutdown && pods.length <= 1));
    const sizes = { primary: sizeOf(instances.primary), replica: sizeOf(instances.replica) };
    for (const role of ["primary", "replica"] as const) {
      const set = instanceSet(cluster, role, sizes[role]);
      if (applied.get(role) !== JSON.stringify(set)) await kube.apply(statefulSetKind, set);
      applied.set(role, JSON.stringify(set));
    }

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
