import type { Kind, KubeClient, KubeObject } from "../../../shared/kube/kube-client.ts";
import { namespaceKind, secretKind } from "../../../shared/resources/core.ts";
import type { PxcClusterSpec } from "../../../shared/resources/percona/pxc-cluster.ts";
import { configMapKind, serviceKind } from "../../../shared/resources/workloads.ts";
import type { Plan } from "./plan.ts";

interface Account extends KubeObject {
  imagePullSecrets?: { name: string }[];
}

export const accountKind: Kind<Account> = { apiVersion: "v1", kind: "ServiceAccount", plural: "serviceaccounts" };

/** What decides which pods a namespace admits, and as which user they run. */
const ADMISSION = /^(pod-security\.kubernetes\.io\/|openshift\.io\/(sa\.scc\.|node-selector))/;

/** Makes the copy's namespace as strict as the database's. */
export async function createNamespace(kube: KubeClient, plan: Plan): Promise<void> {
  const { original, id } = plan;
  const { metadata } = (await kube.get(namespaceKind, { namespace: "", name: original.metadata.namespace })) ?? {};
  const admission = (marks: Record<string, string> = {}): Record<string, string> =>
    Object.fromEntries(Object.entries(marks).filter(([name]) => ADMISSION.test(name)));
  await kube.create(namespaceKind, {
    metadata: {
      name: id.namespace,
      labels: admission(metadata?.labels),
      annotations: admission(metadata?.annotations),
    },
  });
  await furnishNamespace(kube, plan);
}

/** Copies what the spec refers to. What is missing stays missing, and shows as it would for the database. */
async function furnishNamespace(kube: KubeClient, { original, id, spec }: Plan): Promise<void> {
  const [from, to] = [original.metadata.namespace, id.namespace];
  const secrets = secretNames(spec);
  for (const name of new Set([
    spec.pxc?.serviceAccountName || "default",
    spec.backup?.serviceAccountName || "default",
  ])) {
    const { metadata, imagePullSecrets = [] } = (await kube.get(accountKind, { namespace: from, name })) ?? {};
    if (!metadata) continue;
    secrets.push(...imagePullSecrets.map((secret) => secret.name));
    // A service account's annotations name its cloud identity.
    await kube.apply(accountKind, {
      metadata: { namespace: to, name, annotations: metadata.annotations },
      imagePullSecrets,
    });
  }
  for (const name of new Set(secrets)) await copyData(kube, secretKind, { name, from, to });
  for (const name of new Set(variableSources(spec, "configMapKeyRef")))
    await copyData(kube, configMapKind, { name, from, to });
  for (const name of new Set(endpointHosts(spec))) {
    // An endpoint such as http://minio:9000 resolves only in the namespace of its Service.
    if (name.includes(".") || !(await kube.get(serviceKind, { namespace: from, name }))) continue;
    const alias = { type: "ExternalName", externalName: `${name}.${from}.svc.cluster.local` };
    await kube.create(serviceKind, { metadata: { namespace: to, name }, spec: alias });
  }
}

export async function copyData(
  kube: KubeClient,
  kind: Kind<KubeObject & { type?: unknown; data?: object }>,
  { name, from, to, as = name }: { name: string; from: string; to: string; as?: string },
): Promise<void> {
  const found = await kube.get(kind, { namespace: from, name });
  if (found) await kube.create(kind, { metadata: { namespace: to, name: as }, type: found.type, data: found.data });
}

/** The Secrets of the user's that a spec refers to. */
export function secretNames(spec: PxcClusterSpec): string[] {
  const { pxc, backup } = spec;
  const names = [
    pxc?.envVarsSecret,
    ...[...(pxc?.imagePullSecrets ?? []), ...(backup?.imagePullSecrets ?? [])].map(({ name }) => name),
    ...Object.values(backup?.storages ?? {}).flatMap(({ s3, azure }) => [
      s3?.credentialsSecret,
      s3?.caBundle?.name,
      azure?.credentialsSecret,
    ]),
    ...variableSources(spec, "secretKeyRef"),
  ];
  return names.flatMap((name) => (typeof name === "string" && name.trim() ? [name.trim()] : []));
}

export function taskVariables({ backup }: PxcClusterSpec): Record<string, unknown>[] {
  return Object.values(backup?.storages ?? {}).flatMap(({ containerOptions }) => containerOptions?.env ?? []);
}

function variableSources(spec: PxcClusterSpec, source: "secretKeyRef" | "configMapKeyRef"): string[] {
  return taskVariables(spec).flatMap(
    ({ valueFrom }) => (valueFrom as Record<string, { name?: string }> | undefined)?.[source]?.name ?? [],
  );
}

function endpointHosts({ backup }: PxcClusterSpec): string[] {
  return Object.values(backup?.storages ?? {}).flatMap(({ s3, azure }) => {
    const endpoint = (s3 ?? azure)?.endpointUrl?.trim() ?? "";
    return URL.parse(endpoint.includes("://") ? endpoint : `https://${endpoint}`)?.hostname ?? [];
  });
}
