import { randomBytes } from "node:crypto";
import { describe, expect, inject, test } from "vitest";
import { usersSecretName } from "../../shared/engines/mysql/system-users.ts";
import { connectKube } from "../../shared/kube/connect.ts";
import { namespaceKind, secretKind } from "../../shared/resources/core.ts";
import { type PxcCluster, pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { podKind, type StatefulSet, statefulSetKind } from "../../shared/resources/workloads.ts";
import { renderCluster } from "../support/rendering.ts";
import { useCrds } from "./crd-sets.ts";
import { upstreamDocuments } from "./upstream.ts";

/** The samples that upstream wrote to be rejected, and the field that the refusal names. */
const REJECTED = {
  "cr-with-haproxy-and-proxysql": "spec.proxysql.enabled",
  "cr-with-no-storage": "storage is missing",
  "cr-with-too-long-name": "metadata.name",
};

const kube = connectKube(inject("servers").kubeconfig);
const samples = upstreamDocuments(["percona"], "samples").filter(({ object }) => object.kind === pxcClusterKind.kind);

function containersOf({ spec = {} }: PxcCluster): Record<string, string[]> {
  const ours = {
    pxc: ["pxc", ...(spec.logcollector?.enabled ? ["logs", "logrotate"] : [])],
    haproxy: ["haproxy"],
    proxysql: ["proxysql", "pxc-monit", "proxysql-monit"],
  };
  const workloads = (["pxc", "haproxy", "proxysql"] as const).filter((name) => name === "pxc" || spec[name]?.enabled);
  const sidecars = (name: keyof typeof ours) => (spec[name]?.sidecars ?? []).map((sidecar) => String(sidecar.name));
  return Object.fromEntries(
    workloads.map((name) => [
      name,
      [...new Set([...ours[name], ...(spec.pmm?.enabled ? ["pmm-client"] : []), ...sidecars(name)])],
    ]),
  );
}

/** The API server checks a pod more closely than a template. The classes that a sample names do not exist here. */
function podOf({ metadata, spec }: StatefulSet) {
  const claims = (spec.volumeClaimTemplates ?? []).map((claim) => ({
    name: claim.metadata?.name,
    persistentVolumeClaim: { claimName: "claim" },
  }));
  const volumes = [...claims, ...(spec.template.spec.volumes ?? [])];
  return {
    metadata: { namespace: metadata.namespace, name: `${metadata.name}-trial` },
    spec: { ...spec.template.spec, volumes, runtimeClassName: undefined, priorityClassName: undefined },
  };
}

describe.each([
  ["crds", "v1.14.0"],
  ["crds-latest", "v1.19.0"],
] as const)("under upstream's %s", (set, release) => {
  useCrds(set);
  const own = samples.filter(({ file }) => file.includes(release));

  test("there are samples", () => expect(own.length).toBeGreaterThan(20));

  test.each(own.map(({ file, object }) => [file, object]))(
    "%s renders, and a second run writes nothing",
    async (file, object) => {
      const id = { namespace: `sample-${randomBytes(4).toString("hex")}`, name: object.metadata.name };
      await kube.create(namespaceKind, { metadata: { name: id.namespace } });
      // No test may reach Percona's version service.
      const upgradeOptions = { ...object.spec.upgradeOptions, versionServiceEndpoint: "http://127.0.0.1:1" };
      const cluster = await kube.create(pxcClusterKind, { metadata: id, spec: { ...object.spec, upgradeOptions } });
      await kube.create(secretKind, {
        metadata: { ...id, name: usersSecretName(cluster) },
        stringData: { pmmserverkey: "key" },
      });

      await renderCluster(kube, id);
      const { status } = (await kube.get(pxcClusterKind, id)) ?? {};
      const made = await kube.list(statefulSetKind, { namespace: id.namespace });

      const rejection = Object.entries(REJECTED).find(([name]) => file.includes(name))?.[1];
      if (rejection) {
        expect([status?.state, made]).toEqual(["error", []]);
        expect(status?.message?.[0]).toContain(rejection);
      } else {
        expect(status?.state, status?.message?.join("\n")).toBe("initializing");
        expect(status?.message?.join()).not.toMatch(/fault|no effect/);
        const names = made.map(({ metadata, spec }) => [
          metadata.name.slice(id.name.length + 1),
          spec.template.spec.containers.map(({ name }) => name),
        ]);
        expect(Object.fromEntries(names)).toEqual(containersOf(cluster));
        for (const statefulSet of made) await kube.create(podKind, podOf(statefulSet));
      }
      expect(await renderCluster(kube, id)).toEqual([]);
      await kube.delete(pxcClusterKind, id);
    },
  );
});
