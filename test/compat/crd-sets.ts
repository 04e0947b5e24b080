import { afterAll, beforeAll, inject } from "vitest";
import { poll } from "../../infra/stack/poll.ts";
import { applyCrds } from "../../infra/stack/servers.ts";
import { connectKube } from "../../shared/kube/connect.ts";
import { crdKind } from "../../shared/resources/crds.ts";
import { pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { pgUpgradeKind } from "../../shared/resources/operations/upgrade.ts";
import { upstreamDocuments } from "./upstream.ts";

export const UPSTREAM_SETS = ["crds", "crds-latest"] as const;
export const CRD_SETS = ["Refloat's CRDs", ...UPSTREAM_SETS] as const;

const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
/** What Crunchy's CRD demands of a PostgresCluster's spec. */
export const CRUNCHY_REQUIRES = {
  instances: [{ name: "00", replicas: 1, dataVolumeClaimSpec: claim }],
  backups: { pgbackrest: { repos: [{ name: "repo1", volume: { volumeClaimSpec: claim } }] } },
};

/** Puts one set of upstream's CRDs in place of Refloat's for a suite. Refloat's own kinds stay. */
export function useCrds(set: (typeof CRD_SETS)[number]) {
  if (set === "Refloat's CRDs") return;
  const kube = connectKube(inject("servers").kubeconfig);

  /** Only upstream's prune a field that they do not know. */
  async function untilPruning(expected: boolean) {
    const spec = { postgresClusterName: "x", fromPostgresVersion: 14, toPostgresVersion: 15, unknown: true };
    for (const kind of [pxcBackupKind, pgUpgradeKind]) {
      await poll(`the API server to change over ${kind.plural}`, async () => {
        const stored = await kube.create(kind, { metadata: { namespace: "default", name: "probe" }, spec });
        await kube.delete(kind, stored.metadata);
        return "unknown" in (stored.spec ?? {}) !== expected;
      });
    }
  }

  beforeAll(async () => {
    for (const { object } of upstreamDocuments(["percona", "crunchy"], set)) await kube.apply(crdKind, object);
    await untilPruning(true);
  });
  afterAll(async () => {
    await applyCrds(kube);
    await untilPruning(false);
  });
}
