import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { pino } from "pino";
import { isConflict, type KubeObject } from "../../../shared/kube/kube-client.ts";
import { deploymentKind, podKind, statefulSetKind } from "../../../shared/resources/workloads.ts";
import { reportLine } from "../../../workers/agent/protocol/member-report.ts";
import type { Sandbox } from "../../support/sandbox.ts";

type Workload = KubeObject & {
  spec: { replicas: number; template: { metadata: { labels: object }; spec: { containers: { name: string }[] } } };
};

export const TIMELINE = "3e11fa47-71ca-11e1-9e33-c80aa9429562";
const LOGS: Record<string, string> = {
  pxc: reportLine({ phase: "serving", uuid: TIMELINE, version: "10.11.0" }),
  pitr: JSON.stringify({ type: "progress", message: "Following the binlog." }),
};

/** Gives every StatefulSet and Deployment ready pods with healthy logs, since no machine runs 1,000 real databases. */
export async function startStandInNode({ kube, namespace, servers }: Sandbox) {
  const read = (name: string) => readFileSync(join(dirname(servers.kubeconfig), name));
  const kubelet = createServer({ key: read("tls.key"), cert: read("tls.crt") }, (request, response) => {
    const container = new URL(request.url ?? "", "https://node").pathname.split("/").at(-1) ?? "";
    response.end(`${LOGS[container] ?? ""}\n`);
  });
  await once(kubelet.listen(0, "127.0.0.1"), "listening");
  await kube.create(
    { apiVersion: "v1", kind: "Node", plural: "nodes" },
    {
      metadata: { name: namespace },
      status: {
        addresses: [{ type: "InternalIP", address: "127.0.0.1" }],
        daemonEndpoints: { kubeletEndpoint: { Port: (kubelet.address() as AddressInfo).port } },
      },
    },
  );

  async function runPod({ metadata, spec: { template } }: Workload, name: string) {
    const labels = { ...template.metadata.labels, "controller-revision-hash": "first" };
    const containers = template.spec.containers.map((container) => ({ ...container, volumeMounts: undefined }));
    const pod = await kube.create(podKind, {
      metadata: { ...template.metadata, namespace: metadata.namespace, name, labels },
      spec: { containers, nodeName: namespace },
    });
    const running = { ready: true, restartCount: 0, image: "", imageID: "", state: { running: {} } };
    const status = {
      phase: "Running",
      conditions: [{ type: "Ready", status: "True" }],
      containerStatuses: containers.map((container) => ({ name: container.name, ...running })),
    };
    await kube.replaceStatus(podKind, { ...pod, status });
  }

  const started = new Set<string>();
  async function run(workload: Workload) {
    const { metadata, spec, status } = workload;
    for (let ordinal = 0; ordinal < spec.replicas; ordinal++) {
      const name = `${metadata.name}-${ordinal}`;
      if (started.has(name)) continue;
      started.add(name);
      await runPod(workload, name);
    }
    if (workload.kind !== statefulSetKind.kind) return;
    if ((status as { observedGeneration?: number }).observedGeneration === metadata.generation) return;
    const { replicas } = spec;
    const counts = { replicas, readyReplicas: replicas, updatedReplicas: replicas };
    const revisions = { currentRevision: "first", updateRevision: "first" };
    const observed = { ...workload, status: { observedGeneration: metadata.generation, ...counts, ...revisions } };
    await kube.replaceStatus(statefulSetKind, observed as never).catch((error) => {
      if (!isConflict(error)) throw error;
    });
  }

  const options = { namespace, log: pino({ level: "warn" }), resyncMs: 3_600_000 };
  const watches = [statefulSetKind, deploymentKind].map((kind) =>
    kube.watch<KubeObject>(kind, { ...options, onObject: (object) => void run(object as Workload) }),
  );
  return {
    stop() {
      for (const watch of watches) watch.stop();
      kubelet.close().closeAllConnections();
    },
  };
}
