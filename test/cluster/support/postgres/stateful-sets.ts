import { secretKind } from "../../../../shared/resources/core.ts";
import { serviceKind, statefulSetKind } from "../../../../shared/resources/workloads.ts";
import type { ClusterWorld } from "../cluster-world.ts";
import { postgresImage } from "../images/names.ts";
import { CLAIM } from "./crunchy-objects.ts";
import { PASSWORD } from "./database.ts";
import { BITNAMI, bash, OFFICIAL, verbatim } from "./scripts.ts";

interface Shape {
  replicas: number;
  script: string;
  env: Record<string, string>;
  mountPath: string;
  securityContext?: object;
  readinessProbe?: object;
}

async function createSet(world: ClusterWorld, name: string, database: string, shape: Shape) {
  const { replicas, script, env, mountPath, securityContext, readinessProbe } = shape;
  const labels = { app: name };
  const container = {
    name: "postgres",
    image: postgresImage(14),
    command: bash(script),
    env: [
      ...Object.entries(env).map(([name, value]) => ({ name, value })),
      { name: "POSTGRES_PASSWORD", valueFrom: { secretKeyRef: { name: database, key: "superuser" } } },
    ],
    volumeMounts: [{ name: "data", mountPath }],
    readinessProbe,
  };
  await world.kube.create(statefulSetKind, {
    metadata: world.id(name),
    spec: {
      replicas,
      serviceName: name,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { securityContext, containers: [container] } },
      volumeClaimTemplates: [{ metadata: { name: "data" }, spec: CLAIM }],
    },
  });
}

async function createAccess(world: ClusterWorld, name: string, port: number) {
  await world.kube.create(secretKind, {
    metadata: world.id(name),
    stringData: { superuser: PASSWORD, copier: "copier-password" },
  });
  const selector = { "statefulset.kubernetes.io/pod-name": `${name}-0` };
  await world.kube.create(serviceKind, {
    metadata: world.id(`${name}-primary`),
    spec: { selector, ports: [{ port }] },
  });
  return { name, key: "superuser" };
}

/** Two pods that start as root, have no readiness probe, and keep their data at their volume's root. */
export async function createOfficialSet(world: ClusterWorld, name: string) {
  const passwordSecret = await createAccess(world, name, 5432);
  const mountPath = "/var/lib/postgresql/data";
  const env = { PGDATA: mountPath, PRIMARY: `${name}-primary`, SCRIPT: verbatim(OFFICIAL) };
  await createSet(world, name, name, { replicas: 2, script: OFFICIAL, env, mountPath });
  const connection = { passwordSecret, replication: { user: "copier", passwordSecret: { name, key: "copier" } } };
  return { primary: `${name}-0`, replica: `${name}-1`, connection };
}

/** As Bitnami's chart does, one StatefulSet for the primary and one for its replica. */
export async function createBitnamiSets(world: ClusterWorld, name: string) {
  const port = 5433;
  const passwordSecret = await createAccess(world, name, port);
  const env = { POSTGRESQL_DATA_DIR: "/bitnami/postgresql/data", PGPORT: `${port}` };
  const shape = {
    replicas: 1,
    script: BITNAMI,
    mountPath: "/bitnami/postgresql",
    securityContext: { runAsUser: 1001, runAsGroup: 1001, fsGroup: 1001 },
    readinessProbe: { tcpSocket: { port }, periodSeconds: 1 },
  };
  await createSet(world, name, name, { ...shape, env });
  await createSet(world, `${name}-read`, name, {
    ...shape,
    env: { ...env, PRIMARY: `${name}-primary`, POSTGRES_MASTER_HOST: name },
  });
  const connection = { container: "postgres", port, passwordSecret, replicaStatefulSets: [`${name}-read`] };
  return { primary: `${name}-0`, replica: `${name}-read-0`, connection };
}
