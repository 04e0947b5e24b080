import { afterAll, beforeAll, expect } from "vitest";
import { AVOID, readAvoided } from "../../shared/database/avoided.ts";
import { findCondition } from "../../shared/kube/conditions.ts";
import { GUARD_DATABASES, healthCheckKind, machineKind } from "../../shared/resources/fleet/cluster-api.ts";
import { backupKind, pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { readProgress } from "../../shared/resources/operations/progress.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { podKind } from "../../shared/resources/workloads.ts";
import { ARCHIVER_LABEL } from "../../workers/platform/kubernetes/deployment-archivers.ts";
import { machinesOf, stateOf } from "../support/machines.ts";
import { holdMember } from "../support/member-lock.ts";
import { archivingTo } from "../support/operations.ts";
import { story } from "../support/story.ts";
import { clusterOperations } from "./support/cluster-operations.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";
import { NODE_NAME } from "./support/node/layout.ts";

let world: ClusterWorld;
let operations: ReturnType<typeof clusterOperations>;

beforeAll(async () => {
  world = await startClusterWorld({ enabledKinds: ["MachineHealthCheck"], functions: { replicas: 1 } });
  operations = clusterOperations(world, "db");
  await world.createGalera("db", archivingTo("s3"));
});
afterAll(() => world?.stop());

/** The archiver's pod, once it says that it reads this member. */
const archiverOn = (member: string, condition = (_pod: object) => true) =>
  world.waitFor(`the archiver to read ${member}`, async () => {
    const pods = await world.kube.list(podKind, { namespace: world.namespace, labelSelector: ARCHIVER_LABEL });
    const pod = pods.find((one) => !one.metadata.deletionTimestamp && condition(one));
    const log = pod && (await world.kube.podLog(pod.metadata, { container: "pitr", tailLines: 20 }));
    return log?.includes(`Archiving binlogs from ${member}.`) && pod;
  });

const step = story("a database and its backups give way to failing machines");

step("a backup under way and the archiver move off the members whose machines are turning unhealthy", async () => {
  await archiverOn("db-pxc-0");
  // A backup waits for this lock, so the one on this member cannot end first.
  const last = await world.connect("db", 2);
  const lock = await holdMember(`${await world.volumeFolder("datadir-db-pxc-2")}/.refloat`);
  const backup = await operations.startBackup("s3");
  await operations.waitFor(pxcBackupKind, backup, ({ status }) =>
    status?.progress?.includes("Waiting for another backup"),
  );

  // The node has all three members, so only a note made by hand can tell them apart.
  const note = { members: ["db-pxc-0", "db-pxc-2"], nodes: ["lost-node"], until: new Date(Date.now() + 3_600_000) };
  await world.kube.patch(pxcClusterKind, world.id("db"), {
    metadata: { annotations: { [AVOID]: JSON.stringify(note) } },
  });
  expect(readProgress(await operations.backupEnded(backup))?.notes.source).toBe("db-pxc-1");
  expect(JSON.stringify((await archiverOn("db-pxc-1")).spec)).toContain('"operator":"NotIn","values":["lost-node"]');

  await lock.release();
  await last.query("CREATE DATABASE after_the_move");
  await operations.restorableTo(backup, Date.now());
});

step(
  "with the chart's rights, a check warns the database on its Node, holds its Machine and has it backed up",
  async () => {
    const machines = machinesOf(world, "prod");
    await machines.createCluster({ kubeconfig: await kubeconfigForNamespace() });
    await machines.createMachine("m", { node: NODE_NAME });
    // The one Node must stay as it is, so the check takes its being ready for a fault.
    const unhealthyConditions = [{ type: "Ready", status: "True", timeout: "1s" }];
    await machines.createCheck("all", { unhealthyConditions }, { [GUARD_DATABASES]: "1h" });

    const warned = await operations.waitFor(pxcClusterKind, "db", (cluster) =>
      readAvoided(cluster)?.nodes.includes(NODE_NAME),
    );
    expect(readAvoided(warned)?.members).toEqual(["db-pxc-0", "db-pxc-1", "db-pxc-2"]);
    const held = await operations.waitFor(machineKind, "m", ({ status }) =>
      findCondition(status?.conditions, "RemediationHeld")?.message?.includes("has succeeded"),
    );
    expect(stateOf(held, "OwnerRemediated")).toBeUndefined();
    expect(await world.kube.list(backupKind, { namespace: world.namespace })).toMatchObject([
      { status: { state: "Succeeded" } },
    ]);

    await world.kube.patch(healthCheckKind, world.id("all"), {
      metadata: { annotations: { [GUARD_DATABASES]: null } },
    });
    await operations.waitFor(machineKind, "m", (machine) => stateOf(machine, "OwnerRemediated"));
    await world.kube.patch(healthCheckKind, world.id("all"), {
      spec: { unhealthyConditions: [{ type: "Ready", status: "False", timeout: "1h" }] },
    });
    await operations.waitFor(pxcClusterKind, "db", (cluster) => !readAvoided(cluster));
    await archiverOn("db-pxc-0", (pod) => !JSON.stringify(pod).includes("NotIn"));
  },
);

/** The rights that the manual lists. It may write only in this namespace, since other tests' databases share the node. */
async function kubeconfigForNamespace() {
  const { namespace } = world;
  const account = `--serviceaccount=${namespace}:workload`;
  const create = (...args: string[]) => world.kubectl("create", ...args);
  await create("serviceaccount", "workload");
  const read = "nodes,pods,statefulsets,leases,perconaxtradbclusters,backuppolicies,backups.refloat.dev";
  await create("clusterrole", namespace, "--verb=get,list,watch", `--resource=${read}`);
  await create("clusterrolebinding", namespace, `--clusterrole=${namespace}`, account);
  await create("role", "workload", "--verb=create,patch", "--resource=perconaxtradbclusters,backups.refloat.dev");
  await create("rolebinding", "workload", "--role=workload", account);
  const config = JSON.parse(await world.kubectl("config", "view", "--minify", "--flatten", "--output=json"));
  config.users[0].user = { token: (await create("token", "workload")).trim() };
  return JSON.stringify(config);
}
