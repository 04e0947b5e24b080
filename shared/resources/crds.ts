import type { z } from "zod";
import type { Kind, KubeObject, NewObject } from "../kube/kube-client.ts";
import { postgresClusterKind, postgresClusterSpec, postgresClusterStatus } from "./crunchy/postgres-cluster.ts";
import { fields, open } from "./fields.ts";
import {
  capiClusterKind,
  capiClusterSpec,
  capiClusterStatus,
  healthCheckKind,
  healthCheckSpec,
  healthCheckStatus,
  machineKind,
  machineSpec,
  machineStatus,
} from "./fleet/cluster-api.ts";
import {
  resourceBindingKind,
  resourceBindingSpec,
  resourceBindingStatus,
  workKind,
  workSpec,
  workStatus,
} from "./fleet/resource-binding.ts";
import { openApiSchema } from "./openapi-schema.ts";
import { backupKind, backupSpec, backupStatus, pxcBackupKind, pxcBackupSpec } from "./operations/backup.ts";
import { DATABASE_FIELDS } from "./operations/database-fields.ts";
import { drillKind, drillSpec, drillStatus } from "./operations/drill.ts";
import { previewKind, previewSpec, previewStatus } from "./operations/preview.ts";
import { pxcRestoreKind, pxcRestoreSpec, restoreKind, restoreSpec, restoreStatus } from "./operations/restore.ts";
import { undoKind, undoSpec, undoStatus } from "./operations/undo.ts";
import {
  ownUpgradeStatusSchema,
  pgUpgradeKind,
  pgUpgradeSpec,
  upgradeKind,
  upgradeSpec,
  upgradeStatusSchema,
} from "./operations/upgrade.ts";
import { pxcClusterKind, pxcClusterSpec, pxcClusterStatus } from "./percona/pxc-cluster.ts";
import { backupPolicyKind, backupPolicySpec, backupPolicyStatus } from "./policy/backup-policy.ts";

export interface Crd extends KubeObject {
  status?: { conditions?: { type: string; status: string }[] };
}

export const crdKind: Kind<Crd> = {
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  plural: "customresourcedefinitions",
};

interface Column {
  name: string;
  type: "string" | "integer" | "date";
  jsonPath: string;
}

interface Definition {
  kind: Kind;
  spec: z.ZodType;
  status?: z.ZodType;
  /** The kind that REFLOAT_ENABLED_KINDS must name for this CRD to be installed. */
  onlyWith?: string;
  shortNames?: string[];
  categories?: string[];
  /** The fields that lists may select by. */
  selectable?: string[];
  columns?: Column[];
  scale?: { specReplicasPath: string; statusReplicasPath: string; labelSelectorPath: string };
  /** Versions that are served as well, with any spec and status, as upstream serves them. */
  otherVersions?: string[];
  /** Versions that are served as well, with the stored version's schema. */
  likeVersions?: string[];
  otherColumns?: Column[];
  /** Versions listed but not served: the API server refuses a CRD that drops a version it once stored. */
  retiredVersions?: string[];
}

const column = (name: string, jsonPath: string, type: Column["type"] = "string"): Column => ({ name, type, jsonPath });
const AGE = column("Age", ".metadata.creationTimestamp", "date");
const CLUSTER = column("Cluster", ".spec.pxcCluster");
const TARGET = column("Target", ".spec.targetRef.name");
const STATE = column("Status", ".status.state");
const COMPLETED = column("Completed", ".status.completed", "date");
const BACKUP_COLUMNS = [
  CLUSTER,
  column("Storage", ".status.storageName"),
  column("Destination", ".status.destination"),
  STATE,
  COMPLETED,
  AGE,
];

const CLUSTER_API = { onlyWith: healthCheckKind.kind, categories: ["cluster-api"], likeVersions: ["v1alpha3"] };

const KARMADA = { onlyWith: resourceBindingKind.kind, categories: ["karmada-io"] };
const conditionColumn = (type: string): Column => column(type, `.status.conditions[?(@.type=="${type}")].status`);

const DEFINITIONS: Definition[] = [
  {
    kind: pxcClusterKind,
    spec: pxcClusterSpec,
    status: pxcClusterStatus,
    shortNames: ["pxc", "pxcs"],
    columns: [
      column("Endpoint", ".status.host"),
      STATE,
      column("PXC", ".status.pxc.ready"),
      column("proxysql", ".status.proxysql.ready"),
      column("haproxy", ".status.haproxy.ready"),
      AGE,
    ],
    scale: {
      specReplicasPath: ".spec.pxc.size",
      statusReplicasPath: ".status.pxc.size",
      labelSelectorPath: ".status.pxc.labelSelectorPath",
    },
    otherVersions: ["v1-10-0", "v1-11-0"],
    otherColumns: [column("ENDPOINT", ".status.host"), STATE, AGE],
    retiredVersions: [2, 3, 4, 5, 6, 7, 8, 9].map((minor) => `v1-${minor}-0`),
  },
  {
    kind: pxcBackupKind,
    selectable: [DATABASE_FIELDS.pxc],
    spec: pxcBackupSpec,
    status: backupStatus,
    shortNames: ["pxc-backup", "pxc-backups"],
    columns: BACKUP_COLUMNS,
  },
  {
    kind: pxcRestoreKind,
    selectable: [DATABASE_FIELDS.pxc],
    spec: pxcRestoreSpec,
    status: restoreStatus,
    shortNames: ["pxc-restore", "pxc-restores"],
    columns: [CLUSTER, STATE, COMPLETED, AGE],
  },
  { kind: postgresClusterKind, spec: postgresClusterSpec, status: postgresClusterStatus, otherVersions: ["v1"] },
  { kind: pgUpgradeKind, selectable: [DATABASE_FIELDS.postgres], spec: pgUpgradeSpec, status: upgradeStatusSchema },
  {
    kind: backupPolicyKind,
    selectable: [DATABASE_FIELDS.target],
    spec: backupPolicySpec,
    status: backupPolicyStatus,
    columns: [
      column("Kind", ".spec.targetRef.kind"),
      column("Database", ".spec.targetRef.name"),
      column("Protected", ".status.protection.status"),
      column("Reason", ".status.protection.reason"),
      AGE,
    ],
  },
  {
    kind: backupKind,
    selectable: [DATABASE_FIELDS.pxc, DATABASE_FIELDS.target],
    spec: backupSpec,
    status: backupStatus,
    columns: [
      CLUSTER,
      TARGET,
      ...BACKUP_COLUMNS.slice(1, -2),
      ...["Drilled", "Verified"].map((type) => column(type, `.status.conditions[?(@.type=="${type}")].reason`)),
      COMPLETED,
      AGE,
    ],
  },

  {
    kind: restoreKind,
    selectable: [DATABASE_FIELDS.pxc, DATABASE_FIELDS.target],
    spec: restoreSpec,
    status: restoreStatus,
    columns: [CLUSTER, TARGET, STATE, COMPLETED, AGE],
  },

  { kind: upgradeKind, selectable: [DATABASE_FIELDS.postgres], spec: upgradeSpec, status: ownUpgradeStatusSchema },

  {
    kind: drillKind,
    selectable: [DATABASE_FIELDS.pxc, DATABASE_FIELDS.target],
    spec: drillSpec,
    status: drillStatus,
    columns: [
      CLUSTER,
      TARGET,
      column("Backup", ".status.backupName"),
      STATE,
      column("Reason", ".status.reason"),
      COMPLETED,
      AGE,
    ],
  },

  {
    kind: undoKind,
    selectable: [DATABASE_FIELDS.pxc, DATABASE_FIELDS.target],
    spec: undoSpec,
    status: undoStatus,
    columns: [CLUSTER, TARGET, column("Mode", ".spec.mode"), STATE, column("Reason", ".status.reason"), COMPLETED, AGE],
  },

  {
    kind: previewKind,
    selectable: [DATABASE_FIELDS.target],
    spec: previewSpec,
    status: previewStatus,
    columns: [TARGET, column("Backup", ".spec.backupName"), STATE, column("Reason", ".status.reason"), COMPLETED, AGE],
  },

  {
    ...CLUSTER_API,
    kind: healthCheckKind,
    spec: healthCheckSpec,
    status: healthCheckStatus,
    shortNames: ["mhc", "mhcs"],
    columns: [
      column("MaxUnhealthy", ".spec.maxUnhealthy"),
      column("ExpectedMachines", ".status.expectedMachines", "integer"),
      column("CurrentHealthy", ".status.currentHealthy", "integer"),
    ],
  },
  {
    ...CLUSTER_API,
    kind: machineKind,
    spec: machineSpec,
    status: machineStatus,
    shortNames: ["ma"],
    columns: [
      column("ProviderID", ".spec.providerID"),
      column("Phase", ".status.phase"),
      column("Version", ".spec.version"),
      column("NodeName", ".status.nodeRef.name"),
    ],
  },
  {
    ...CLUSTER_API,
    kind: capiClusterKind,
    spec: capiClusterSpec,
    status: capiClusterStatus,
    shortNames: ["cl"],
    columns: [column("Phase", ".status.phase")],
  },

  {
    ...KARMADA,
    kind: resourceBindingKind,
    spec: resourceBindingSpec,
    status: resourceBindingStatus,
    shortNames: ["rb"],
    columns: [conditionColumn("Scheduled"), conditionColumn("FullyApplied"), AGE],
    otherVersions: ["v1alpha1"],
  },
  {
    ...KARMADA,
    kind: workKind,
    spec: workSpec,
    status: workStatus,
    shortNames: ["wk"],
    columns: [column("Workload-Kind", ".spec.workload.manifests[*].kind"), conditionColumn("Applied"), AGE],
  },
];

/** Plain JSON, ready to apply or to print as YAML: those that are always installed, or those of one opt-in kind. */
export function customResourceDefinitions(optInKind?: string): NewObject[] {
  const wanted = DEFINITIONS.filter(({ onlyWith }) => onlyWith === optInKind);
  return JSON.parse(JSON.stringify(wanted.map(customResourceDefinition)));
}

function customResourceDefinition(definition: Definition): NewObject {
  const { kind, plural, apiVersion } = definition.kind;
  const {
    spec,
    status,
    scale,
    shortNames,
    categories,
    otherVersions = [],
    likeVersions = [],
    retiredVersions = [],
  } = definition;
  const [group, version] = apiVersion.split("/");
  const stored = {
    name: version,
    served: true,
    storage: true,
    schema: { openAPIV3Schema: openApiSchema(fields(status ? { spec, status } : { spec })) },
    subresources: status && { status: {}, scale },
    additionalPrinterColumns: definition.columns,
    selectableFields: definition.selectable?.map((field) => ({ jsonPath: `.${field}` })),
  };
  const anything = { openAPIV3Schema: openApiSchema(fields({ spec: open, status: open })) };
  const others = [...otherVersions, ...retiredVersions].map((name) => ({
    name,
    served: otherVersions.includes(name),
    storage: false,
    schema: anything,
    subresources: { status: {} },
    additionalPrinterColumns: definition.otherColumns,
  }));
  return {
    apiVersion: crdKind.apiVersion,
    kind: crdKind.kind,
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: "Namespaced",
      names: { kind, listKind: `${kind}List`, plural, singular: kind.toLowerCase(), shortNames, categories },
      versions: [stored, ...likeVersions.map((name) => ({ ...stored, name, storage: false })), ...others],
    },
  };
}
