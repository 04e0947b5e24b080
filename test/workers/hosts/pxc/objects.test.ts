import { describe, expect, test } from "vitest";
import { readDatabase } from "../../../../shared/database/kinds.ts";
import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { secretEnvName } from "../../../../workers/agent/protocol/protocol.ts";
import { specRefusal } from "../../../../workers/hosts/pxc/members/check-spec.ts";
import { memberStatefulSet } from "../../../../workers/hosts/pxc/members/stateful-set.ts";
import { pxcTaskSite } from "../../../../workers/hosts/pxc/task-site.ts";
import { taskJob } from "../../../../workers/platform/kubernetes/tasks/task-job.ts";
import type { Task } from "../../../../workers/platform/platform.ts";

const AGENT = { name: "refloat:1" };

function clusterWith(pxc: object = {}, spec: object = {}, name = "db"): PxcCluster {
  const volumeSpec = { persistentVolumeClaim: { resources: { requests: { storage: "1Gi" } } } };
  return {
    apiVersion: "pxc.percona.com/v1",
    kind: "PerconaXtraDBCluster",
    metadata: { name, namespace: "shop", uid: "c1", resourceVersion: "1", creationTimestamp: "" },
    spec: { pxc: { size: 3, image: "galera:1", volumeSpec, ...pxc }, ...spec },
  };
}

const asJson = (value: unknown) => JSON.parse(JSON.stringify(value));

describe("a cluster's spec", () => {
  test.each([1, 2, 4, 7])("with %i members is refused unless it allows that", (size) => {
    expect(specRefusal(clusterWith({ size }))?.reason).toBe("UnsafeSize");
    expect(specRefusal(clusterWith({ size }, { allowUnsafeConfigurations: true }))).toBeUndefined();
    expect(specRefusal(clusterWith({ size }, { unsafeFlags: { pxcSize: true } }))).toBeUndefined();
  });

  test.each([
    ["spec.pxc.image", clusterWith({ image: undefined })],
    ["emptyDir", clusterWith({ size: 1, volumeSpec: { emptyDir: {} } })],
    [
      "hostPath",
      clusterWith({ affinity: { antiAffinityTopologyKey: "none" }, volumeSpec: { hostPath: { path: "/a" } } }),
    ],
    ["requests.storage", clusterWith({ volumeSpec: { persistentVolumeClaim: {} } })],
    ["spec.pause", clusterWith({ size: 0 }, { allowUnsafeConfigurations: true })],
    ["metadata.name", clusterWith({}, {}, "a".repeat(23))],
  ])("is refused with a message that names %s", (field, cluster) => {
    expect(specRefusal(cluster)?.message).toContain(field);
  });
});

describe("a member's pod", () => {
  const template = (cluster: PxcCluster, replicas = 3) =>
    asJson(memberStatefulSet(cluster, AGENT, { replicas, record: { holders: replicas } })).spec.template;

  test("changes with the configuration, and not with the size", () => {
    expect(template(clusterWith({ size: 5 }), 5)).toEqual(template(clusterWith()));
    expect(template(clusterWith({ configuration: "max_connections=9" }))).not.toEqual(template(clusterWith()));
  });

  test("keeps off other members' nodes unless told otherwise", () => {
    const keyOf = (affinity?: object) =>
      template(clusterWith({ affinity })).spec.affinity?.podAntiAffinity
        .requiredDuringSchedulingIgnoredDuringExecution[0].topologyKey;
    expect(keyOf()).toBe("kubernetes.io/hostname");
    expect(keyOf({ antiAffinityTopologyKey: "zone" })).toBe("zone");
    expect(keyOf({ antiAffinityTopologyKey: "none" })).toBeUndefined();
    expect(keyOf({ antiAffinityTopologyKey: "None" })).toBeUndefined();
  });

  test("is spread among the members by a constraint that names only its topology", () => {
    const { metadata, spec } = template(clusterWith({ topologySpreadConstraints: [{ topologyKey: "zone" }] }));
    const [{ labelSelector, ...rest }] = spec.topologySpreadConstraints;
    expect(rest).toEqual({ topologyKey: "zone", maxSkew: 1, whenUnsatisfiable: "ScheduleAnyway" });
    expect(labelSelector.matchLabels["app.kubernetes.io/component"]).toBe("pxc");
    expect(metadata.labels).toMatchObject(labelSelector.matchLabels);
  });

  test("takes the user's labels, but not in place of those that select it", () => {
    const { labels } = template(clusterWith({ labels: { team: "a", "app.kubernetes.io/instance": "x" } })).metadata;
    expect(labels).toMatchObject({ team: "a", "app.kubernetes.io/instance": "db", "refloat.dev/queue": "cluster" });
  });
});

describe("a task's Job", () => {
  const cluster = clusterWith({ tolerations: [{ key: "db" }], podSecurityContext: { runAsUser: 27 } });
  const password = { secretName: "internal-db", secretKey: "root" };
  const podOf = async (change: Partial<Task>, node?: string) => {
    const task: Task = {
      namespace: "shop",
      name: "copy-0",
      owner: { apiVersion: "v1", kind: "Backup", name: "nightly", uid: "b1" },
      wake: { queue: "backup", key: { kind: "Backup", namespace: "shop", name: "nightly" } },
      database: readDatabase(cluster),
      member: 2,
      action: "takeBackup",
      input: { password },
      ...change,
    };
    const site = await pxcTaskSite({ get: async () => undefined } as unknown as KubeClient, task, cluster);
    return asJson(taskJob(task, { ...site, node }, AGENT)).spec.template.spec;
  };

  test("runs as the database does, on the member's volume, with secrets by reference and no token", async () => {
    const pod = await podOf({ claimName: "xb" });
    expect(pod).toMatchObject({
      automountServiceAccountToken: false,
      tolerations: [{ key: "db" }],
      securityContext: { runAsUser: 27, fsGroup: 1001 },
    });
    expect(pod.volumes).toContainEqual({ name: "datadir", persistentVolumeClaim: { claimName: "datadir-db-pxc-2" } });
    expect(pod.volumes).toContainEqual({ name: "storage", persistentVolumeClaim: { claimName: "xb" } });
    expect(pod.containers[0].env).toContainEqual({
      name: secretEnvName(password),
      valueFrom: { secretKeyRef: { name: "internal-db", key: "root" } },
    });
  });

  test("requires the member's node in each of the user's alternatives", async () => {
    const zones = ["a", "b"].map((zone) => ({ matchExpressions: [{ key: "zone", operator: "In", values: [zone] }] }));
    const required = (nodeSelectorTerms: object[]) => ({
      nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
    });
    const matchFields = [{ key: "metadata.name", operator: "In", values: ["node-1"] }];
    expect((await podOf({ pod: { affinity: required(zones) } }, "node-1")).affinity).toEqual(
      required(zones.map((term) => ({ ...term, matchFields }))),
    );
    expect((await podOf({})).affinity).toBeUndefined();
  });

  test("lets no user's variable replace the agent's, nor Kubernetes expand the input", async () => {
    const env = [
      { name: "REFLOAT_TASK", value: "{}" },
      { name: "TZ", value: "UTC" },
    ];
    const given: { name: string; value: string }[] = (await podOf({ pod: { env }, input: "$(TZ) $$" })).containers[0]
      .env;
    const tasks = given.filter(({ name }) => name === "REFLOAT_TASK").map(({ value }) => value);
    expect(given).toContainEqual(env[1]);
    expect(tasks.join()).not.toContain("$");
    expect(tasks.map((text) => JSON.parse(text).input)).toEqual(["$(TZ) $$"]);
  });
});
