import { cp, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { crdKind, customResourceDefinitions } from "../../../shared/resources/crds.ts";
import { type ClusterWorld, startClusterWorld } from "../support/cluster-world.ts";
import { CHART, installRelease, RELEASE } from "../support/release.ts";
import { helm } from "../support/test-node.ts";

let world: ClusterWorld;
beforeEach(async () => {
  world = await startClusterWorld();
});
afterEach(() => world?.stop());

async function uninstall() {
  await helm(["uninstall", RELEASE, `--namespace=${world.namespace}`, "--cascade=foreground"]);
  await world.waitFor("the release's pods to end", async () => {
    return (await world.kubectl("get", "pods", "--selector=app.kubernetes.io/name=refloat", "--output=name")) === "";
  });
}

test("after an uninstall a user's database still serves its rows, and its objects are the same ones", async () => {
  await world.createGalera("shop", { unsafeFlags: { pxcSize: true }, pxc: { size: 1 } });
  const database = await world.connect("shop", 0);
  await database.query("CREATE DATABASE shop; CREATE TABLE shop.t (id INT PRIMARY KEY); INSERT shop.t VALUES (7)");
  const uids = () =>
    world.kubectl(
      "get",
      "pxc,pvc,statefulsets,pdb",
      "--output=jsonpath={.items[*].metadata['uid','deletionTimestamp']}",
    );
  const before = await uids();

  await uninstall();
  expect(await uids()).toBe(before);
  expect((await (await world.connect("shop", 0)).query("SELECT id FROM shop.t"))[0]).toEqual([{ id: 7 }]);
  for (const { metadata } of customResourceDefinitions()) {
    expect(await world.kube.get(crdKind, { namespace: "", ...metadata })).toBeDefined();
  }
});

// The real CRDs belong to whichever release came first on this node, so a copy of the chart gets two of its own.
test("the chart creates a missing CRD, updates and keeps it, and never touches one that was there", async () => {
  const crd = (plural: string, description: string) => ({
    apiVersion: crdKind.apiVersion,
    kind: crdKind.kind,
    metadata: { name: `${plural}.${world.namespace}.refloat.dev` },
    spec: {
      group: `${world.namespace}.refloat.dev`,
      scope: "Namespaced",
      names: { plural, kind: plural.toUpperCase().slice(0, -1) },
      versions: [
        { name: "v1", served: true, storage: true, schema: { openAPIV3Schema: { type: "object", description } } },
      ],
    },
  });
  const idOf = (plural: string) => ({ namespace: "", ...crd(plural, "").metadata });
  const chart = await mkdtemp(join(tmpdir(), "refloat-chart-"));
  onTestFinished(async () => {
    for (const plural of ["ours", "theirs"]) await world.kube.delete(crdKind, idOf(plural));
    await rm(chart, { recursive: true });
  });
  await cp(CHART, chart, { recursive: true });
  await world.kube.create(crdKind, crd("theirs", "the original"));

  for (const description of ["first", "second"]) {
    for (const plural of ["ours", "theirs"]) {
      await writeFile(join(chart, "definitions", `${plural}.yaml`), stringify(crd(plural, description)));
    }
    await installRelease(world.namespace, { functions: { replicas: 0 }, worker: { replicas: 0 } }, chart);
  }
  await uninstall();

  expect(await world.kube.get(crdKind, idOf("ours"))).toMatchObject(crd("ours", "second"));
  expect(await world.kube.get(crdKind, idOf("theirs"))).toMatchObject(crd("theirs", "the original"));
});
