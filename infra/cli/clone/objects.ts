import { withPasswords } from "../../../shared/database/definition/redact.ts";
import { referencesIn } from "../../../shared/database/definition/references.ts";
import { Refusal } from "../../../shared/errors.ts";
import {
  type Kind,
  type KubeClient,
  type KubeObject,
  type NewObject,
  type ObjectName,
  unlessForbidden,
} from "../../../shared/kube/kube-client.ts";
import { claimKind, secretKind } from "../../../shared/resources/core.ts";
import { postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import { pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import { configMapKind, type StatefulSet, serviceKind, statefulSetKind } from "../../../shared/resources/workloads.ts";
import { newPassword } from "../../../workers/hosts/password-secret.ts";
import type { Source } from "./source.ts";

export const CLONE_LABEL = "refloat.dev/clone";

export interface Wanted {
  kind: Kind;
  object: NewObject;
}

const serviceAccountKind: Kind = { apiVersion: "v1", kind: "ServiceAccount", plural: "serviceaccounts" };

/**
 * The objects of a new database, without its data. Under the original's name it keeps the original's other names and
 * labels, so that its own manifests fit it, and uses those of its Secrets, ConfigMaps and Services that are there.
 */
export async function cloneObjects(
  kube: KubeClient,
  { definition, namespace: from }: Pick<Source, "definition" | "namespace">,
  id: ObjectName,
): Promise<Wanted[]> {
  const { namespace, name } = id;
  const original = definition.object.metadata.name;
  const labels = { [CLONE_LABEL]: name };
  const renamed = (one: string): string =>
    one.startsWith(original) ? name + one.slice(original.length) : name === original ? one : `${name}-${one}`;
  const wanted: Wanted[] = [];
  const want = (kind: Kind, objectName: string, fields: object): void =>
    void wanted.push({ kind, object: { ...fields, metadata: { namespace, name: objectName, labels } } });
  const present = async <T extends KubeObject>(kind: Kind<T>, one: string): Promise<T | undefined> =>
    name === original ? kube.get(kind, { namespace, name: one }) : undefined;

  const spec = structuredClone(definition.object.spec) as Record<string, unknown>;
  const references = referencesIn(spec);
  const { accounts = [], ...connection } = definition.connection ?? {};
  const passwords: Record<string, string> = {};
  const secretNames = new Set([
    ...Object.keys(definition.secrets),
    ...references.flatMap((one) => (one.kind === "Secret" ? one.name : [])),
  ]);
  for (const secretName of secretNames) {
    const own = accounts.filter(({ passwordSecret }) => passwordSecret.name === secretName);
    const uses = references.filter((one) => one.kind === "Secret" && one.name === secretName);
    const here = await present(secretKind, secretName);
    const source = here ?? (from ? await kube.get(secretKind, { namespace: from, name: secretName }) : undefined);
    const keys = definition.secrets[secretName] ?? Object.keys(source?.data ?? {});
    // The original's passwords stay with the original. The restore gives the accounts the new ones.
    const isPassword = (key: string): boolean =>
      own.some(({ passwordSecret }) => passwordSecret.key === key) || /password/i.test(key);
    const data = Object.fromEntries(
      keys.flatMap((key) => {
        const value = !here && isPassword(key) ? Buffer.from(newPassword()).toString("base64") : source?.data?.[key];
        return value === undefined ? [] : [[key, value]];
      }),
    );
    for (const { user, passwordSecret } of own)
      passwords[user] = Buffer.from(data[passwordSecret.key] ?? "", "base64").toString();
    const lacking = keys.filter((key) => !(key in data));
    if (!here && lacking.length > 0 && uses.some(({ use }) => use === "volume") && own.length === 0) {
      const mend = `Create it in namespace ${namespace}, and name the clone ${original}.`;
      throw new Refusal(
        "SecretMissing",
        `The server mounts Secret ${secretName} (${lacking.join(", ")}), which no backup holds. ${mend}`,
      );
    }
    // An entrypoint reads such variables only to set an empty volume up.
    for (const { holder, use } of uses) if (lacking.length > 0 && use !== "pull") holder.optional = true;
    if (!here && Object.keys(data).length > 0) want(secretKind, renamed(secretName), { type: source?.type, data });
  }
  for (const { holder, field, name: one } of references) holder[field] = renamed(one);
  for (const { metadata, data } of definition.configMaps) {
    if (!(await present(configMapKind, metadata.name)))
      want(configMapKind, renamed(metadata.name), { data: withPasswords(data, passwords) });
  }
  for (const pod of podsIn(spec)) {
    const account = pod.serviceAccountName;
    if (account && !(await kube.get(serviceAccountKind, { namespace, name: `${account}` }).catch(unlessForbidden)))
      Object.assign(pod, { serviceAccountName: undefined, serviceAccount: undefined });
  }
  if (definition.kind === pxcClusterKind.kind) {
    want(pxcClusterKind, name, { spec });
    return wanted;
  }

  const targetRef = { kind: definition.kind, name };
  if (definition.kind === postgresClusterKind.kind) {
    want(postgresClusterKind, name, { spec });
    // Refloat restores only a PostgreSQL whose policy has storages, be they none.
    want(backupPolicyKind, name, { spec: { targetRef, storages: {} } });
    return wanted;
  }
  // With the original's labels, the original's Services would send its clients to the clone.
  const set = withPasswords(spec, passwords) as StatefulSet["spec"];
  const podLabels = name === original ? set.template.metadata?.labels : labels;
  const selector = name === original ? set.selector : { matchLabels: labels };
  for (const { metadata, spec: service } of definition.services) {
    if (!(await present(serviceKind, metadata.name)))
      want(serviceKind, renamed(metadata.name), {
        spec: { ...(service as object), ...(name !== original && { selector: labels }) },
      });
  }
  for (const claim of set.volumeClaimTemplates ?? [])
    want(claimKind, `${claim.metadata?.name}-${name}-0`, { spec: claim.spec });
  // It starts only once the restore has given it its data.
  const template = { metadata: { labels: podLabels }, spec: set.template.spec };
  want(statefulSetKind, name, {
    spec: { ...set, replicas: 0, serviceName: set.serviceName && renamed(set.serviceName), selector, template },
  });
  const own = accounts.map(({ user, passwordSecret }) => ({
    user,
    passwordSecret: { ...passwordSecret, name: renamed(passwordSecret.name) },
  }));
  want(backupPolicyKind, name, {
    spec: {
      targetRef,
      ...(connection.engine === "postgres" && { storages: {} }),
      connection: { ...connection, accounts: own },
    },
  });
  return wanted;
}

/** The blocks of a spec that may name a service account. */
function podsIn(spec: Record<string, unknown>): Record<string, unknown>[] {
  const { template, ...rest } = spec as { template?: { spec: object } };
  return [template?.spec, ...Object.values(rest)].filter(
    (block): block is Record<string, unknown> => typeof block === "object" && block !== null,
  );
}
