import { randomBytes } from "node:crypto";
import { usualStorage } from "../../../shared/api/new-operations.ts";
import { findEncryption } from "../../../shared/database/encryption/encryption.ts";
import { refOf } from "../../../shared/database/kinds.ts";
import { findPolicy } from "../../../shared/database/policy.ts";
import { readPxc } from "../../../shared/database/readers/pxc.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { KubeClient, NewObject, ObjectName } from "../../../shared/kube/kube-client.ts";
import { type Secret, secretKind } from "../../../shared/resources/core.ts";
import { type PxcCluster, type PxcClusterSpec, pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { selftestName } from "../../../shared/resources/selftest-name.ts";
import { configMapKind, statefulSetKind } from "../../../shared/resources/workloads.ts";
import { CONFIGURATION_KEY } from "../../../workers/hosts/pxc/members/cluster-objects.ts";
import { vaultDemand } from "../../../workers/hosts/pxc/members/vault.ts";
import { membersName } from "../../../workers/hosts/pxc/objects/names.ts";
import { type CopySpec, copySpec } from "./copy-spec.ts";
import { findRefuge, type Refuge } from "./refuge.ts";
import { smallConfiguration } from "./small-configuration.ts";
import { refuseFreedVolumes } from "./volumes.ts";

/** All that a selftest will make. Planning only reads. */
export interface Plan extends CopySpec {
  original: PxcCluster;
  id: ObjectName;
  /** Present where the copy needs a namespace of its own. */
  refuge?: Refuge;
  onKubernetes: boolean;
  storageName: string;
  configuration: { text: string; dropped: string[]; inSecret: boolean };
  /** The database's backups are encrypted, so the copy's are too, under a key of its own. */
  encrypted: boolean;
}

/** Two members, so that one can leave and rejoin. */
const MEMBERS = 2;

export async function planSelftest(
  kube: KubeClient,
  original: PxcCluster,
  { storage, onKubernetes }: { storage?: string; onKubernetes: boolean },
): Promise<Plan> {
  const { namespace, name } = original.metadata;
  const { pxc } = original.spec ?? {};
  const secret = (secretName: string): Promise<Secret | undefined> =>
    kube.get(secretKind, { namespace, name: secretName });
  const members = await kube.get(statefulSetKind, { namespace, name: membersName(name) });
  // The copy has no Vault Secret, and would pass where the database cannot.
  const vault = await vaultDemand(kube, original, members);
  if (vault) throw new Refusal("VaultNotSupported", `${vault}. Refloat can neither back up nor run ${name}.`);
  const storageName = storage ?? usualStorage(readPxc(original), await findPolicy(kube, refOf(original)));
  if (!storageName)
    throw new Refusal("StorageNotFound", `${name} has no storage to back up to. Add one to spec.backup.storages.`);

  if (onKubernetes) await refuseFreedVolumes(kube);

  const suffix = randomBytes(4).toString("hex");
  const folder = selftestName(suffix);
  const found = await readConfiguration(kube, original, await secret(membersName(name)));
  const configuration = { ...smallConfiguration(found.text), inSecret: found.inSecret };
  const copy = copySpec(original, {
    storageName,
    folder,
    members: onKubernetes ? MEMBERS : 1,
    configuration: configuration.inSecret ? undefined : configuration.text || undefined,
    envVarsSecret: (await secret(pxc?.envVarsSecret || `${name}-env-vars-pxc`))?.metadata.name,
  });
  const refuge = onKubernetes ? await findRefuge(kube, original) : undefined;
  return {
    ...copy,
    original,
    id: { namespace: refuge ? folder : namespace, name: `selftest-${suffix}` },
    refuge,
    onKubernetes,
    storageName,
    configuration,
    encrypted: (await findEncryption(kube, refOf(original))) !== undefined,
  };
}

/** With these finalizers, deleting a copy that a killed selftest left also deletes its claims and Secrets. */
export function clusterObject({ id, spec }: Plan): NewObject & { spec: PxcClusterSpec } {
  const { apiVersion, kind } = pxcClusterKind;
  const finalizers = ["percona.com/delete-pxc-pvc", "percona.com/delete-ssl"];
  return { apiVersion, kind, metadata: { ...id, finalizers }, spec };
}

/** The my.cnf in effect: a Secret overrides the spec, and a ConfigMap of the user's own stands in for it. */
async function readConfiguration(
  kube: KubeClient,
  { metadata, spec }: PxcCluster,
  secret: Secret | undefined,
): Promise<{ text: string; inSecret: boolean }> {
  const fileIn = (data: Record<string, string> = {}): string | undefined =>
    data[CONFIGURATION_KEY] ?? data[Object.keys(data).sort()[0] ?? ""];
  // A users Secret may happen to have that name.
  const hidden = secret?.data?.root ? undefined : fileIn(secret?.data);
  if (hidden !== undefined) return { text: Buffer.from(hidden, "base64").toString(), inSecret: true };
  if (spec?.pxc?.configuration) return { text: spec.pxc.configuration, inSecret: false };
  const own = await kube.get(configMapKind, { namespace: metadata.namespace, name: membersName(metadata.name) });
  return { text: fileIn(own?.data) ?? "", inSecret: false };
}
