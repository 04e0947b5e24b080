import { postgresSecretName } from "../../../shared/engines/mysql/system-users.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import { type PostgresCluster, postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import { CLUSTER_WORDS, clusterObject, readCluster } from "../crunchy/cluster-object.ts";
import type { Members } from "../host.ts";
import type { PostgresHost } from "../postgres/contract.ts";

/** A PostgresCluster whose one server is a process of this machine. */
export function localPostgresHost(kube: KubeClient, servers: Members<PostgresCluster>): PostgresHost {
  const { apiVersion, kind } = postgresClusterKind;
  return {
    ...clusterObject(kube),
    words: { ...CLUSTER_WORDS, versionFields: "spec.postgresVersion" },
    members: ({ source }) => servers.observe(source as PostgresCluster),
    async access(database) {
      const secret = { secretName: postgresSecretName(database), optional: true };
      const user = await secretReader(kube, database.metadata.namespace)({ ...secret, secretKey: "user" });
      return { user: user ?? "postgres", password: { ...secret, secretKey: "password" } };
    },
    deleted: (id) => readCluster({ apiVersion, kind, metadata: { ...id, resourceVersion: "", creationTimestamp: "" } }),
  };
}
