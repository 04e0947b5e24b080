import { afterAll, beforeAll, expect, test } from "vitest";
import { AGENT_COMMAND, AGENT_DIR } from "../../../shared/resources/agent-command.ts";
import { AGENT_ENV } from "../../../workers/agent/protocol/protocol.ts";
import { type ClusterWorld, startClusterWorld } from "../support/cluster-world.ts";
import { GALERA_IMAGE, SANDBOX_IMAGE } from "../support/images/names.ts";
import { podKind } from "../support/pods.ts";
import { REFLOAT_IMAGE } from "../support/test-node.ts";

let world: ClusterWorld;
beforeAll(async () => {
  world = await startClusterWorld();
});
afterAll(() => world?.stop());

/** Runs `command` in `image`, as another user than the one that installed the agent, and returns its output. */
async function runBesideAgent(name: string, image: string, command: readonly string[]) {
  const volumeMounts = [{ name: "agent", mountPath: AGENT_DIR }];
  const securityContext = { readOnlyRootFilesystem: true, runAsNonRoot: true };
  const env = [{ name: AGENT_ENV.task, value: JSON.stringify({ action: "juggle" }) }];
  await world.kube.create(podKind, {
    metadata: world.id(name),
    spec: {
      restartPolicy: "Never",
      volumes: [{ name: "agent", emptyDir: {} }],
      initContainers: [
        { name: "install", image: REFLOAT_IMAGE, args: ["install-agent", AGENT_DIR], volumeMounts, securityContext },
      ],
      containers: [
        { name, image, command, env, volumeMounts, securityContext: { ...securityContext, runAsUser: 1001 } },
      ],
    },
  });
  await world.waitFor(`pod ${name} to end`, async () => {
    return /Succeeded|Failed/.test((await world.kube.get(podKind, world.id(name)))?.status?.phase ?? "");
  });
  return world.kubectl("logs", name, "--all-containers");
}

test("the installed agent runs in an image that has no libc at all", async () => {
  const output = await runBesideAgent("bare", SANDBOX_IMAGE, AGENT_COMMAND);
  expect(JSON.parse(output)).toMatchObject({ type: "failure", reason: "UnknownAction" });
});

test("the agent's Node resolves Services, and the programs that it starts use their image's own libraries", async () => {
  const script = `
    console.log(child_process.execFileSync("ldd", ["/usr/sbin/mariadbd"], { encoding: "utf8" }));
    dns.promises.lookup("refloat-valkey").then(({ address }) => console.log("address", address));`;
  const output = await runBesideAgent("database", GALERA_IMAGE, [...AGENT_COMMAND.slice(0, -1), "--eval", script]);
  expect(output).toMatch(/libc\.so\.6 => (\/usr)?\/lib\//);
  expect(output).not.toContain(AGENT_DIR);
  expect(output).toContain(
    `address ${await world.kubectl("get", "svc/refloat-valkey", "-ojsonpath={.spec.clusterIP}")}`,
  );
});
