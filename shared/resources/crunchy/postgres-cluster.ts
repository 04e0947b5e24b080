import { z } from "zod";
import type { Kind } from "../../kube/kube-client.ts";
import { conditionSchema, fields, flag, integer, open, openList, type Resource, text } from "../fields.ts";

export const postgresClusterSpec = fields({
  shutdown: flag.describe("Stop every instance and keep its data."),
  paused: flag,
  image: text,
  imagePullPolicy: text,
  imagePullSecrets: openList,
  port: integer,
  instances: z.array(fields({ name: text, replicas: integer, dataVolumeClaimSpec: open, walVolumeClaimSpec: open })),
  patroni: fields({ dynamicConfiguration: open }),
  standby: fields({ enabled: flag }),
  users: z.array(fields({ name: text })),
  customTLSSecret: fields({ name: text, items: openList }),
}).extend({ postgresVersion: integer.describe("The major version that the cluster runs.") });

export const postgresClusterStatus = fields({
  conditions: z.array(conditionSchema),
  observedGeneration: integer,
  postgresVersion: integer.describe("The major version of the data after an upgrade."),
  startupInstance: text,
  startupInstanceSet: text,
  instances: z.array(
    fields({ replicas: integer, readyReplicas: integer, updatedReplicas: integer }).extend({ name: text }),
  ),
  patroni: fields({ systemIdentifier: text }),
  pgbackrest: fields({ repos: openList }),
});

export type PostgresClusterSpec = z.infer<typeof postgresClusterSpec>;
export type PostgresClusterStatus = z.infer<typeof postgresClusterStatus>;
export type PostgresCluster = Resource<PostgresClusterSpec, PostgresClusterStatus>;

export const postgresClusterKind: Kind<PostgresCluster> = {
  apiVersion: "postgres-operator.crunchydata.com/v1beta1",
  kind: "PostgresCluster",
  plural: "postgresclusters",
};
