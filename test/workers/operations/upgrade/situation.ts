import { ALLOW_UPGRADE, DRIVE } from "../../../../shared/resources/annotations.ts";
import { type PostgresCluster, postgresClusterKind } from "../../../../shared/resources/crunchy/postgres-cluster.ts";
import { pgUpgradeKind, type Upgrade } from "../../../../shared/resources/operations/upgrade.ts";
import { readCluster } from "../../../../workers/hosts/crunchy/cluster-object.ts";

const READY = {
  postgresVersion: 14,
  statusPostgresVersion: undefined as number | undefined,
  shutdown: true,
  observedGenerationIsCurrent: true,
  runningInstances: 0,
  startupInstance: "hippo-00" as string | null,
  allowUpgrade: "up" as string | null,
};

/** How a PGUpgrade `up` and its cluster differ from a pair that is ready to go from 14 to 15. */
export interface Situation {
  upgrade?: { from: number; to: number };
  drive?: string;
  cluster?: Partial<typeof READY> | null;
}

export function objectsFor(situation: Situation) {
  const { from, to } = situation.upgrade ?? { from: 14, to: 15 };
  const facts = { ...READY, ...situation.cluster };
  const metadata = (name: string, annotations: Record<string, string>) => {
    return {
      name,
      annotations,
      namespace: "default",
      uid: name,
      resourceVersion: "1",
      creationTimestamp: "",
      generation: 2,
    };
  };
  const upgrade: Upgrade = {
    apiVersion: pgUpgradeKind.apiVersion,
    kind: pgUpgradeKind.kind,
    metadata: metadata("up", situation.drive ? { [DRIVE]: situation.drive } : {}),
    spec: { postgresClusterName: "hippo", fromPostgresVersion: from, toPostgresVersion: to },
  };
  const cluster: PostgresCluster = {
    apiVersion: postgresClusterKind.apiVersion,
    kind: postgresClusterKind.kind,
    metadata: metadata("hippo", facts.allowUpgrade ? { [ALLOW_UPGRADE]: facts.allowUpgrade } : {}),
    spec: { postgresVersion: facts.postgresVersion, shutdown: facts.shutdown },
    status: {
      observedGeneration: facts.observedGenerationIsCurrent ? 2 : 1,
      postgresVersion: facts.statusPostgresVersion,
      instances: [{ name: "00", replicas: facts.runningInstances }],
      startupInstance: facts.startupInstance ?? undefined,
    },
  };
  if (situation.cluster === null) return { upgrade };
  return { upgrade, cluster, database: readCluster(cluster) };
}
