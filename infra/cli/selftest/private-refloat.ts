import { parse } from "yaml";
import type { Kind, KubeClient } from "../../../shared/kube/kube-client.ts";
import { secretKind } from "../../../shared/resources/core.ts";
import { podKind } from "../../../shared/resources/workloads.ts";
import functionsRules from "../../chart/rules/functions.yaml";
import workerRules from "../../chart/rules/worker.yaml";
import chartValues from "../../chart/values.yaml";
import { accountKind, copyData } from "./own-namespace.ts";
import type { Refuge } from "./refuge.ts";

export const PRIVATE_REFLOAT = "refloat-selftest";

const RBAC = "rbac.authorization.k8s.io";
/** The settings to copy. The release's namespaces, queues, tokens and webhooks must not reach the copy. */
const KEPT_SETTINGS = /^(LOG_|REFLOAT_(PLATFORM|IMAGE|IMAGE_PULL_POLICY|ENDPOINT_HOSTS)$)/;

/** Serves one namespace from a single pod of the release's images, which listens only on its own loopback. */
export async function startPrivateRefloat(
  kube: KubeClient,
  namespace: string,
  { namespace: home, worker, valkey }: NonNullable<Refuge["release"]>,
): Promise<void> {
  const metadata = { namespace, name: PRIVATE_REFLOAT };
  const rbacKind = (kind: string): Kind => ({ apiVersion: `${RBAC}/v1`, kind, plural: `${kind.toLowerCase()}s` });
  await kube.create(accountKind, { metadata });
  await kube.create(rbacKind("Role"), { metadata, rules: [...parse(functionsRules), ...parse(workerRules)] });
  await kube.create(rbacKind("RoleBinding"), {
    metadata,
    roleRef: { apiGroup: RBAC, kind: "Role", name: PRIVATE_REFLOAT },
    subjects: [{ kind: "ServiceAccount", ...metadata }],
  });
  const imagePullSecrets = [];
  for (const [index, { name }] of ((worker.imagePullSecrets ?? []) as { name: string }[]).entries()) {
    const as = `${PRIVATE_REFLOAT}-pull-${index}`;
    await copyData(kube, secretKind, { name, from: home, to: namespace, as });
    imagePullSecrets.push({ name: as });
  }

  const { image, imagePullPolicy, securityContext, env = [] } = worker.containers[0] ?? {};
  const common = { securityContext, resources: parse(chartValues).worker.resources };
  const settings = [
    ...env.filter(({ name, value }) => KEPT_SETTINGS.test(name) && value !== undefined),
    { name: "WATCH_NAMESPACE", value: namespace },
    { name: "REFLOAT_REDIS_URL", value: "redis://127.0.0.1:6379" },
  ];
  const queues = {
    ...common,
    name: "valkey",
    image: valkey?.containers[0]?.image ?? parse(chartValues).valkey.image,
    imagePullPolicy: valkey?.containers[0]?.imagePullPolicy,
    command: ["valkey-server", "--bind", "127.0.0.1", "--save", ""],
  };
  const processes = ["functions", "worker"].map((name) => ({
    ...common,
    name,
    image,
    imagePullPolicy,
    args: [name],
    env: settings,
  }));
  await kube.create(podKind, {
    metadata,
    spec: {
      serviceAccountName: PRIVATE_REFLOAT,
      enableServiceLinks: false,
      terminationGracePeriodSeconds: 1,
      securityContext: worker.securityContext,
      nodeSelector: worker.nodeSelector,
      tolerations: worker.tolerations,
      imagePullSecrets,
      containers: [queues, ...processes],
    },
  });
}
