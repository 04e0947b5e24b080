import { findStorage } from "../../../shared/database/lookup.ts";
import { readPxc } from "../../../shared/database/readers/pxc.ts";
import { Refusal } from "../../../shared/errors.ts";
import { parseQuantity } from "../../../shared/kube/quantity.ts";
import type { PxcCluster, PxcClusterSpec, StorageSpec } from "../../../shared/resources/percona/pxc-cluster.ts";
import { joinPath } from "../../../shared/storage/keys.ts";
import { storageFromSpec } from "../../../shared/storage/storage-from-spec.ts";

/* The spec is built from lists of what may be copied, so a field that is new or unknown never reaches the copy. */

export interface CopyRequest {
  /** The storage for the backup. */
  storageName: string | undefined;
  /** Where the copy's data goes, below each storage's own prefix. */
  folder: string;
  members: number;
  configuration?: string;
  envVarsSecret?: string;
}

export interface CopySpec {
  spec: PxcClusterSpec;
  /** The storage for the binlogs. There is none if the database has no bucket. */
  archiveName?: string;
  /** The database's fields that the copy does without. */
  leftOut: string[];
}

type Open = Record<string, unknown>;
type Amounts = Record<string, unknown> | undefined;

const IMAGE = ["imagePullSecrets", "serviceAccountName"] as const;
const POD = [
  "nodeSelector",
  "tolerations",
  "podSecurityContext",
  "containerSecurityContext",
  "schedulerName",
  "runtimeClassName",
] as const;
const PROBES = ["readinessProbes", "readinessDelaySec", "livenessProbes", "livenessDelaySec"] as const;
/** Without `volumeName`, `selector` and `dataSource`, which would give the copy a volume that holds real data. */
const CLAIM = ["accessModes", "storageClassName", "volumeMode", "volumeAttributesClassName"] as const;

const MOST = {
  requests: { cpu: "100m", memory: "512Mi" },
  limits: { memory: "2Gi" },
  volume: { storage: "4Gi" },
};
const GRACE_SECONDS = 120;

export function copySpec(original: PxcCluster, request: CopyRequest): CopySpec {
  const { pxc = {}, backup = {}, tls, unsafeFlags, allowUnsafeConfigurations } = original.spec ?? {};
  const { storageName = "", folder } = request;
  findStorage(readPxc(original), storageName, "--storage");
  const buckets = Object.entries(backup.storages ?? {}).flatMap(([name, block]) => (isBucket(block) ? [name] : []));
  const archiveName = [backup.pitr?.storageName, storageName, ...buckets].find((name) => buckets.includes(name ?? ""));
  const storages = [storageName, archiveName ?? storageName].map((name) => [
    name,
    storageCopy(findStorage(readPxc(original), name, "--storage"), folder, `spec.backup.storages.${name}`),
  ]);
  const claim = pxc.volumeSpec?.persistentVolumeClaim;
  if (!claim && (pxc.volumeSpec?.hostPath || pxc.volumeSpec?.emptyDir)) {
    const mend = "Refloat backs up only what is on spec.pxc.volumeSpec.persistentVolumeClaim.";
    throw new Refusal("DataNotOnClaims", `The data of ${original.metadata.name} is on no claim. ${mend}`);
  }
  const nodeAffinity = pxc.affinity?.advanced?.nodeAffinity;
  const spec: PxcClusterSpec = {
    ...pick(original.spec, ["crVersion", "platform", "initContainer", "allowUnsafeConfigurations"]),
    unsafeFlags: { pxcSize: true, tls: unsafeFlags?.tls ?? allowUnsafeConfigurations },
    tls: tls && pick(tls, ["enabled"]),
    pxc: {
      ...pick(pxc, ["image", "imagePullPolicy", ...IMAGE, ...POD, ...PROBES]),
      size: request.members,
      configuration: request.configuration,
      envVarsSecret: request.envVarsSecret,
      resources: smallResources(pxc.resources),
      affinity: { antiAffinityTopologyKey: "none", advanced: nodeAffinity ? { nodeAffinity } : undefined },
      volumeSpec: { persistentVolumeClaim: emptyClaim(claim) },
      gracePeriod: GRACE_SECONDS,
    },
    backup: {
      ...pick(backup, [...IMAGE, "annotations"]),
      storages: Object.fromEntries(storages),
      backoffLimit: 1,
    },
  };
  const plain: PxcClusterSpec = JSON.parse(JSON.stringify(spec));
  return { spec: plain, archiveName, leftOut: leftOut(original.spec ?? {}, plain) };
}

export function isBucket({ type }: StorageSpec): boolean {
  return type?.trim().toLowerCase() !== "filesystem";
}

function storageCopy(block: StorageSpec, folder: string, field: string): StorageSpec {
  const common = {
    ...pick(block, ["type", "verifyTLS", "containerOptions", "labels", "annotations", ...POD]),
    resources: smallResources(block.resources),
  };
  if (!isBucket(block))
    return { ...common, volume: { persistentVolumeClaim: emptyClaim(block.volume?.persistentVolumeClaim) } };
  const { type, bucket, prefix } = storageFromSpec(block, field);
  const place = joinPath(bucket, prefix, folder);
  return type === "s3"
    ? { ...common, s3: { ...block.s3, bucket: place } }
    : { ...common, azure: { ...block.azure, container: place } };
}

function emptyClaim(claim: Open = {}): Open {
  const { requests } = (claim.resources ?? {}) as { requests?: Amounts };
  return { ...pick(claim, CLAIM), resources: { requests: atMost(requests, MOST.volume) ?? MOST.volume } };
}

/** What is set stays set, since a quota may demand it. */
export function smallResources(resources: Open | undefined): Open | undefined {
  if (!resources) return undefined;
  const { requests, limits } = resources as { requests?: Amounts; limits?: Amounts };
  // A limit without a request counts as one.
  return { requests: atMost({ ...limits, ...requests }, MOST.requests), limits: atMost(limits, MOST.limits) };
}

function atMost(amounts: Amounts, most: Record<string, string>): Amounts {
  const capped = ([name, amount]: [string, unknown]): [string, unknown] => {
    const isMore = Number(parseQuantity(amount)) > Number(parseQuantity(most[name]));
    return [name, isMore ? most[name] : amount];
  };
  return amounts && Object.fromEntries(Object.entries(amounts).map(capped));
}

function pick<T extends object, Name extends keyof T>(from: T | undefined, names: readonly Name[]): Pick<T, Name> {
  return Object.fromEntries(names.map((name) => [name, from?.[name]])) as Pick<T, Name>;
}

function leftOut(original: PxcClusterSpec, copy: PxcClusterSpec): string[] {
  const isInUse = (value: unknown): boolean =>
    typeof value === "object" && value !== null
      ? Object.keys(value).length > 0 && (value as Open).enabled !== false
      : Boolean(value);
  const missing = (path: string, from: object = {}, kept: object = {}): string[] =>
    Object.entries(from).flatMap(([name, value]) => (isInUse(value) && !(name in kept) ? [path + name] : []));
  return [
    ...missing("", original, copy),
    ...missing("tls.", original.tls, copy.tls),
    ...missing("pxc.", original.pxc, copy.pxc),
    // The archive is turned on once the copy serves.
    ...missing("backup.", original.backup, { ...copy.backup, pitr: true }),
  ];
}
