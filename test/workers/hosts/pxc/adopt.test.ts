import { expect, test } from "vitest";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { StatefulSet } from "../../../../shared/resources/workloads.ts";
import { adoptionRefusal } from "../../../../workers/hosts/pxc/members/adopt.ts";

const pxc = {
  size: 3,
  image: "db",
  volumeSpec: { persistentVolumeClaim: { resources: { requests: { storage: "1Gi" } } } },
};

function refusalOf(change: { adopt?: string; cluster?: object; theirs?: object }) {
  const metadata = { name: "db", annotations: { "refloat.dev/adopt": change.adopt ?? "true" } };
  const cluster = { metadata, spec: { pxc, ...change.cluster } };
  const theirs = {
    metadata: {},
    spec: { replicas: 3, volumeClaimTemplates: [{ metadata: { name: "datadir" } }], ...change.theirs },
  };
  return adoptionRefusal(cluster as unknown as PxcCluster, theirs as unknown as StatefulSet)?.message;
}

test("a cluster may be adopted with or without its proxy", () => {
  expect(refusalOf({ cluster: { haproxy: { enabled: false } } })).toBeUndefined();
  expect(refusalOf({ cluster: { haproxy: { enabled: true, image: "haproxy" } } })).toBeUndefined();
});

test.each([
  [{ adopt: "false" }, "annotation refloat.dev/adopt"],
  [{ cluster: { haproxy: { enabled: true } } }, "spec.haproxy.image"],
  [{ cluster: { pxc: { ...pxc, image: "" } } }, "spec.pxc.image"],
  [{ cluster: { pxc: { ...pxc, volumeSpec: { emptyDir: {} } } } }, "its data is on claims"],
  [{ theirs: { volumeClaimTemplates: [] } }, "not on claims"],
  [{ theirs: { persistentVolumeClaimRetentionPolicy: { whenDeleted: "Delete" } } }, "would delete the data"],
  [{ theirs: { replicas: 5 } }, "Set spec.pxc.size to 5"],
])("no member is stopped for %j", (change, words) => {
  expect(refusalOf(change)).toContain(words);
});
