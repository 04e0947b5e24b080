import { randomBytes } from "node:crypto";
import { type Connection, createConnection } from "mysql2/promise";
import { poll } from "../../../infra/stack/poll.ts";
import { provideStorages } from "../../../infra/stack/storages.ts";
import { messageOf, Refusal } from "../../../shared/errors.ts";
import type { ObjectName } from "../../../shared/kube/kube-client.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import { namespaceKind } from "../../../shared/resources/core.ts";
import { OPERATION_KINDS } from "../../../shared/resources/operations/operation-kinds.ts";
import { type PxcCluster, pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { openStore } from "../../../shared/storage/open-store.ts";
import { storageFromSpec } from "../../../shared/storage/storage-from-spec.ts";
import { describeNamespace, SERVED_KINDS } from "./describe-namespace.ts";
import { galeraSpec } from "./galera-spec.ts";
import { AZURE, NODE_ADDRESS, S3 } from "./node/layout.ts";
import { isReady, type Pod, podKind } from "./pods.ts";
import { installRelease } from "./release.ts";
import { StatementGuard } from "./statement-guard.ts";
import { claimFolder, kube, kubectl } from "./test-node.ts";

const claimKind = { apiVersion: "v1", kind: "PersistentVolumeClaim", plural: "persistentvolumeclaims" };

const ACCESS = {
  s3: {
    endpointUrl: `http://${NODE_ADDRESS}:${S3.port}`,
    region: "us-east-1",
    accessKeyId: S3.accessKeyId,
    secretAccessKey: S3.secretAccessKey,
  },
  azure: {
    endpointUrl: `http://${NODE_ADDRESS}:${AZURE.port}/${AZURE.account}`,
    accountName: AZURE.account,
    accountKey: AZURE.key,
  },
};

/** One test file's namespace, with a release of the chart that serves it alone. `values` go to the chart. */
export async function startClusterWorld(
  values: object = {},
  prepareNamespace?: (namespace: string) => Promise<void>,
): Promise<ClusterWorld> {
  const world = new ClusterWorld(`test-${randomBytes(4).toString("hex")}`);
  await kube.create(namespaceKind, { metadata: { name: world.namespace } });
  try {
    await prepareNamespace?.(world.namespace);
    await provideStorages(kube, ACCESS, world.namespace, world.namespace);
    await installRelease(world.namespace, values);
    await world.releaseReady();
    return world;
  } catch (error) {
    await world.stop();
    throw error;
  }
}

export class ClusterWorld {
  /** Also the name of its bucket and of its container. */
  readonly namespace: string;
  readonly kube = kube;
  /** `stop` fails if it has seen a statement that Percona's strict mode denies. */
  readonly guard: StatementGuard;
  readonly #connections: Connection[] = [];
  #hasServed = false;

  constructor(namespace: string) {
    this.namespace = namespace;
    this.guard = new StatementGuard(namespace);
  }

  /** As they go into `spec.backup.storages`. */
  get storages() {
    const { endpointUrl, region } = ACCESS.s3;
    return {
      s3: { type: "s3", s3: { bucket: this.namespace, endpointUrl, region, credentialsSecret: "s3-credentials" } },
      azure: {
        type: "azure",
        azure: {
          container: this.namespace,
          endpointUrl: ACCESS.azure.endpointUrl,
          credentialsSecret: "azure-credentials",
        },
      },
    };
  }

  openStore(storage: "s3" | "azure") {
    return openStore(storageFromSpec(this.storages[storage], storage), secretReader(kube, this.namespace));
  }

  id(name: string): ObjectName {
    return { namespace: this.namespace, name };
  }

  kubectl(...args: string[]): Promise<string> {
    return kubectl(`--namespace=${this.namespace}`, ...args);
  }

  /** Tries until `attempt` gives a truthy value. A Refusal ends it at once. A failure describes the namespace. */
  async waitFor<T>(awaited: string, attempt: () => Promise<T> | T, timeoutMs = 300_000) {
    try {
      return await poll(awaited, attempt, { timeoutMs, intervalMs: 500 });
    } catch (error) {
      throw new Error(`${messageOf(error)}\n${await describeNamespace(this.namespace)}`);
    }
  }

  controlPods(component: "functions" | "worker" | "valkey"): Promise<Pod[]> {
    const labelSelector = `app.kubernetes.io/name=refloat,app.kubernetes.io/component=${component}`;
    return kube.list(podKind, { namespace: this.namespace, labelSelector });
  }

  async releaseReady(): Promise<void> {
    for (const component of ["valkey", "functions", "worker"] as const) {
      await this.waitFor(`the ${component} pods to be ready`, async () => {
        const pods = await this.controlPods(component);
        const crashing = pods.find(({ status }) => Number(status?.containerStatuses?.[0]?.restartCount) >= 3);
        if (crashing) throw new Refusal("CrashLoop", `Pod ${crashing.metadata.name} keeps crashing.`);
        return pods.length > 0 && pods.every(isReady);
      });
    }
  }

  /** Creates a three-member cluster with the storages `s3` and `azure`, and waits until it is ready. */
  async createGalera(name: string, overrides: object = {}): Promise<PxcCluster> {
    await kube.create(pxcClusterKind, { metadata: this.id(name), spec: galeraSpec(name, this.storages, overrides) });
    const cluster = await this.galeraReady(name);
    this.#hasServed = true;
    return cluster;
  }

  galeraReady(name: string): Promise<PxcCluster> {
    return this.waitFor(`cluster ${name} to be ready`, async () => {
      const cluster = await kube.get(pxcClusterKind, this.id(name));
      const isCurrent = cluster?.status?.observedGeneration === cluster?.metadata.generation;
      return isCurrent && cluster?.status?.state === "ready" && cluster;
    });
  }

  /** A connection as root to one member's pod, once that answers. It is closed with the world. */
  connect(name: string, ordinal: number): Promise<Connection> {
    return this.waitFor(`member ${ordinal} of ${name} to answer`, async () => {
      const host = (await kube.get(podKind, this.id(`${name}-pxc-${ordinal}`)))?.status?.podIP;
      if (!host) return undefined;
      const secretName = (await kube.get(pxcClusterKind, this.id(name)))?.spec?.secretsName ?? `${name}-secrets`;
      const password = await secretReader(kube, this.namespace)({ secretName, secretKey: "root" });
      const connection = await createConnection({ host, user: "root", password, multipleStatements: true });
      // Tests stop members on purpose; the next query reports it.
      connection.on("error", () => {});
      this.#connections.push(connection);
      return connection;
    });
  }

  /** One connection for each member, by ordinal. */
  async connectAll(name: string): Promise<Connection[]> {
    const size = (await kube.get(pxcClusterKind, this.id(name)))?.spec?.pxc?.size ?? 0;
    return Promise.all(Array.from({ length: size }, (_, ordinal) => this.connect(name, ordinal)));
  }

  /** The folder in which a test can read and change a claim's files. */
  async volumeFolder(claimName: string): Promise<string> {
    return claimFolder(await this.waitFor(`claim ${claimName}`, () => kube.get(claimKind, this.id(claimName))));
  }

  async stop(): Promise<void> {
    const denials = await this.guard.stop();
    await this.#remove();
    if (denials.length > 0) throw new Error(`pxc_strict_mode=ENFORCING would have denied:\n${denials.join("\n")}`);
    if (this.#hasServed && !this.guard.hasReadLog) throw new Error("No member's statements reached the guard.");
  }

  async #remove(): Promise<void> {
    for (const connection of this.#connections) connection.destroy();
    if (process.env.REFLOAT_TEST_KEEP === "1") return console.error(`Keeping namespace ${this.namespace}`);
    await this.kubectl("delete", "deployments", "--all");
    await this.waitFor("the worker to end", async () => (await this.controlPods("worker")).length === 0);
    // No worker is left to remove finalizers, which would hold the namespace for ever.
    for (const kind of [...SERVED_KINDS, ...OPERATION_KINDS]) {
      for (const { metadata } of await kube.list(kind, { namespace: this.namespace })) {
        await kube.patch(kind, metadata, { metadata: { finalizers: null } });
      }
    }
    await kube.delete(namespaceKind, { namespace: "", name: this.namespace });
  }
}
