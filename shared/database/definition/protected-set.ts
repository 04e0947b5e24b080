import type { KubeClient } from "../../kube/kube-client.ts";
import { secretReader } from "../../kube/secrets.ts";
import { claimKind, secretKind } from "../../resources/core.ts";
import { type Container, configMapKind, serviceKind } from "../../resources/workloads.ts";
import { layoutOf, type ProtectedSet, serverContainer } from "../readers/protected-set.ts";
import { plainValue } from "../readers/server-container.ts";
import { mountHolding } from "../readers/stateful-set.ts";
import { isSecretName, redact } from "./redact.ts";
import { newClaimSpec, type Reference, referencesIn } from "./references.ts";
import type { Definition } from "./schema.ts";

/** Its scripts run only on an empty volume, and often hold passwords and rows. */
const INIT_SCRIPTS = "/docker-entrypoint-initdb.d";
const DEFAULT_CLAIM = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "10Gi" } } };

/** The main StatefulSet with the server's container alone, on claims of its own, and what its pods read. */
export async function defineSet(kube: KubeClient, database: ProtectedSet): Promise<Omit<Definition, "kind">> {
  const {
    source,
    connection,
    metadata: { namespace, name },
    replicated,
  } = database;
  const { selector, serviceName, template } = source.spec;
  const server = serverContainer(database);
  const read = secretReader(kube, namespace);
  const accounts = Object.entries(database.passwords).map(([user, ref]) => ({
    user,
    passwordSecret: { name: ref.secretName, key: ref.secretKey },
  }));
  const known: Record<string, string> = {};
  for (const [user, ref] of Object.entries(database.passwords))
    known[user] = (await read({ ...ref, optional: true })) ?? "";

  const cleaned = (container: Container): Container => ({
    ...container,
    env: container.env?.flatMap((variable) => {
      if (!variable.value || !isSecretName(variable.name)) return variable;
      const secretKeyRef = accounts.find(({ user }) => known[user] === variable.value)?.passwordSecret;
      return secretKeyRef ? { name: variable.name, valueFrom: { secretKeyRef } } : [];
    }),
    volumeMounts: container.volumeMounts?.filter(({ mountPath }) => !mountPath.startsWith(INIT_SCRIPTS)),
  });
  const [containers, initContainers] = [[cleaned(server)], template.spec.initContainers?.map(cleaned)];
  const mounted = [...containers, ...(initContainers ?? [])].flatMap(({ volumeMounts = [] }) =>
    volumeMounts.map((mount) => mount.name),
  );
  const data = mountHolding(server, layoutOf(database).dataFolder(server, connection))?.name;
  const all = template.spec.volumes?.filter((volume) => mounted.includes(volume.name)) ?? [];
  const claims = (source.spec.volumeClaimTemplates ?? []).map(({ metadata, spec }) => ({
    metadata: { name: metadata?.name },
    spec: newClaimSpec(spec),
  }));
  const shared = all.find((volume) => volume.name === data && !claims.some(({ metadata }) => metadata.name === data));
  if (shared) {
    const { claimName } = (shared.persistentVolumeClaim ?? {}) as { claimName?: string };
    const claim = claimName ? await kube.get(claimKind, { namespace, name: claimName }) : undefined;
    claims.push({ metadata: { name: data }, spec: newClaimSpec(claim?.spec ?? DEFAULT_CLAIM) });
  }
  // Any other volume that outlasts a pod would be the original's own.
  const volumes = all
    .filter((volume) => volume !== shared)
    .map((volume) => (isPrivate(volume) ? volume : { name: volume.name, emptyDir: {} }));
  const pod = { ...template.spec, containers, initContainers, volumes, nodeName: undefined, hostNetwork: undefined };

  const named = (kind: Reference["kind"]): string[] => [
    ...new Set(referencesIn(pod).flatMap((one) => (one.kind === kind ? one.name : []))),
  ];
  const configMaps = (
    await Promise.all(named("ConfigMap").map((one) => kube.get(configMapKind, { namespace, name: one })))
  ).filter((one) => one !== undefined);
  const secrets: Definition["secrets"] = {};
  for (const one of [...named("Secret"), ...accounts.map(({ passwordSecret }) => passwordSecret.name)])
    secrets[one] ??= Object.keys((await kube.get(secretKind, { namespace, name: one }))?.data ?? {});

  const labels = template.metadata?.labels ?? {};
  const services = (await kube.list(serviceKind, { namespace })).filter(({ spec }) => {
    const terms = Object.entries(spec.selector ?? {});
    return terms.length > 0 && terms.every(([label, value]) => labels[label] === value);
  });
  const sidecars = template.spec.containers.filter((container) => container !== server);
  const spec = { serviceName, selector, template: { metadata: { labels }, spec: pod }, volumeClaimTemplates: claims };
  const names = [
    ...[name, namespace, serviceName ?? "", ...Object.entries(labels).flat(), ...Object.keys(known)],
    ...[...containers, ...(initContainers ?? [])].flatMap((one) => [
      one.name,
      one.image,
      plainValue(one, [
        "MYSQL_DATABASE",
        "MARIADB_DATABASE",
        "POSTGRES_DB",
        "POSTGRES_DATABASE",
        "POSTGRESQL_DATABASE",
      ]) ?? "",
      ...(one.volumeMounts ?? []).flatMap((mount) => [mount.name, mount.mountPath]),
    ]),
    ...Object.entries(secrets).flat(2),
    ...named("ConfigMap"),
  ];
  return {
    object: { metadata: { name }, spec: redact(spec, known, names) },
    configMaps: configMaps.map(({ metadata, data: files = {} }) => ({
      metadata: { name: metadata.name },
      data: redact(Object.fromEntries(Object.entries(files).filter(([key]) => !isSecretName(key))), known, names),
    })),
    services: services.map(({ metadata, spec: { clusterIP, ports = [], selector: chosen } }) => ({
      metadata: { name: metadata.name },
      spec: {
        clusterIP: clusterIP === "None" ? clusterIP : undefined,
        selector: chosen,
        ports: ports.map((port) => ({ ...port, nodePort: undefined })),
      },
    })),
    secrets,
    connection: {
      ...connection,
      engine: database.family,
      user: replicated.user,
      passwordSecret: undefined,
      authoritySecret: undefined,
      replication: undefined,
      accounts,
      replicaStatefulSets: undefined,
    },
    leftOut: [
      ...sidecars.map((container) => `container ${container.name}`),
      ...configMaps.flatMap(({ metadata, data: files = {} }) =>
        Object.keys(files)
          .filter(isSecretName)
          .map((key) => `${key} of ConfigMap ${metadata.name}`),
      ),
      ...(database.members.size > 1 ? ["its replicas"] : []),
    ],
  };
}

function isPrivate(volume: object): boolean {
  return ["emptyDir", "configMap", "secret", "projected", "downwardAPI", "ephemeral"].some((type) => type in volume);
}
