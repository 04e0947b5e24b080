import { readPostgres } from "../../../shared/database/readers/postgres.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import { ALLOW_UPGRADE } from "../../../shared/resources/annotations.ts";
import { type PostgresCluster, postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import type { Connection } from "../../../shared/resources/policy/connection.ts";
import type { PostgresDatabase, PostgresHost } from "../postgres/contract.ts";

export const CRUNCHY_LABEL = "postgres-operator.crunchydata.com/";
export const CLUSTER_WORDS = { stop: "Set its spec.shutdown to true", start: "clear spec.shutdown" };

export function readCluster(cluster: PostgresCluster, connection?: Connection): PostgresDatabase {
  const database = readPostgres(cluster);
  const { instances = [], postgresVersion, startupInstance } = cluster.status ?? {};
  return {
    ...database,
    connection,
    allowing: ALLOW_UPGRADE,
    version: cluster.spec?.postgresVersion,
    dataVersion: postgresVersion,
    shutDown: database.paused && !!database.status.current && instances.every(({ replicas }) => !replicas),
    startupInstance,
  };
}

/** The part of a host that needs only the PostgresCluster, whether Crunchy's operator or Refloat runs it. */
export function clusterObject(kube: KubeClient): Omit<PostgresHost, "words" | "members" | "access"> {
  return {
    kind: postgresClusterKind,
    managesReplicas: true,
    checksReadiness: true,
    watched: true,
    async read(id, connection) {
      const cluster = await kube.get(postgresClusterKind, id);
      return cluster && readCluster(cluster, connection);
    },
    async change({ metadata, connection }, { annotations, ...spec }) {
      const patch = { metadata: { resourceVersion: metadata.resourceVersion, annotations }, spec };
      return readCluster(await kube.patch(postgresClusterKind, metadata, patch), connection);
    },
    recordDataVersion({ source }, postgresVersion) {
      const cluster = source as PostgresCluster;
      return kube.replaceStatus(postgresClusterKind, { ...cluster, status: { ...cluster.status, postgresVersion } });
    },
    // Users' network policies and dashboards select the labels of Crunchy's own upgrade Jobs.
    jobLabels: (job) => ({
      // A label's value is shorter than a name may be.
      [`${CRUNCHY_LABEL}pgupgrade`]: job.upgrade.slice(0, 63).replace(/[-.]+$/, ""),
      [`${CRUNCHY_LABEL}cluster`]: job.cluster,
      [`${CRUNCHY_LABEL}role`]: job.onReplica ? "removedata" : "pgupgrade",
      [`${CRUNCHY_LABEL}version`]: String(job.version),
    }),
  };
}
