import type { PostgresCluster } from "../../../../shared/resources/crunchy/postgres-cluster.ts";
import { postgresImage } from "../images/names.ts";
import { bash, CRUNCHY_STARTUP, PATRONI } from "./scripts.ts";

export const P = "postgres-operator.crunchydata.com/";
export const CLAIM = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
export const VOLUMES = { pgdata: "/pgdata", pgwal: "/pgwal", tablespace: "/tablespaces/fast" };

/** What Crunchy's CRDs require of a cluster with two instances. */
export function clusterSpec(postgresVersion: number) {
  return {
    postgresVersion,
    image: postgresImage(postgresVersion),
    instances: [{ name: "one", replicas: 2, dataVolumeClaimSpec: CLAIM, walVolumeClaimSpec: CLAIM }],
    backups: { pgbackrest: { repos: [{ name: "repo1", volume: { volumeClaimSpec: CLAIM } }] } },
  };
}

/** The primary's name sorts last, so nothing finds it by its place in a list. */
export const instancesOf = (name: string) => ({ primary: `${name}-one-zzzz`, replica: `${name}-one-aaaa` });

/** One instance's StatefulSet, with the labels, volumes, paths and security settings that Crunchy's operator gives it. */
export function instanceSet(cluster: PostgresCluster, role: "primary" | "replica", replicas: number) {
  const { name, namespace } = cluster.metadata;
  const instance = instancesOf(name)[role];
  const version = cluster.spec?.postgresVersion;
  const labels = {
    [`${P}cluster`]: name,
    [`${P}instance-set`]: "one",
    [`${P}instance`]: instance,
    [`${P}patroni`]: `${name}-ha`,
  };
  const env = {
    VERSION: `${version}`,
    PGDATA: `/pgdata/pg${version}`,
    WAL: `/pgwal/pg${version}_wal`,
    CLUSTER: name,
    NAMESPACE: namespace,
  };
  const container = {
    image: cluster.spec?.image,
    env: [
      ...Object.entries(env).map(([name, value]) => ({ name, value })),
      { name: "POSTGRES_PASSWORD", valueFrom: { secretKeyRef: { name: `${name}-bootstrap`, key: "password" } } },
      { name: "POD_IP", valueFrom: { fieldRef: { fieldPath: "status.podIP" } } },
    ],
    securityContext: {
      allowPrivilegeEscalation: false,
      capabilities: { drop: ["ALL"] },
      readOnlyRootFilesystem: true,
      runAsNonRoot: true,
    },
    volumeMounts: [
      { name: "cert-volume", mountPath: "/pgconf/tls", readOnly: true },
      ...Object.entries(VOLUMES).map(([name, mountPath]) => ({ name, mountPath })),
      { name: "database-containerinfo", mountPath: "/etc/database-containerinfo", readOnly: true },
      { name: "tmp", mountPath: "/tmp" },
    ],
  };
  const replicationItems = ["tls.crt", "tls.key", "ca.crt"].map((key) => ({ key, path: `replication/${key}` }));
  const sources = [
    { secret: { name: `${name}-cluster-cert` } },
    { secret: { name: `${name}-replication-cert`, items: replicationItems } },
  ];
  const limit = { path: "cpu_limit", resourceFieldRef: { containerName: "database", resource: "limits.cpu" } };
  return {
    metadata: { namespace, name: instance, labels },
    spec: {
      replicas,
      serviceName: `${name}-pods`,
      podManagementPolicy: "Parallel",
      selector: { matchLabels: labels },
      template: {
        metadata: { labels },
        spec: {
          serviceAccountName: `${name}-instance`,
          securityContext: { runAsUser: 26, runAsGroup: 26, fsGroup: 26, fsGroupChangePolicy: "OnRootMismatch" },
          initContainers: [{ ...container, name: "postgres-startup", command: bash(CRUNCHY_STARTUP) }],
          containers: [
            {
              ...container,
              name: "database",
              command: bash(PATRONI),
              readinessProbe: { httpGet: { port: 8008, path: "/readiness" }, periodSeconds: 1 },
            },
          ],
          volumes: [
            { name: "cert-volume", projected: { defaultMode: 0o600, sources } },
            ...Object.keys(VOLUMES).map((name) => ({
              name,
              persistentVolumeClaim: { claimName: `${instance}-${name}` },
            })),
            { name: "database-containerinfo", downwardAPI: { items: [limit] } },
            { name: "tmp", emptyDir: { sizeLimit: "16Mi" } },
          ],
        },
      },
    },
  };
}
