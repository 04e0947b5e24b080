import { z } from "zod";
import type { Kind } from "../../kube/kube-client.ts";
import {
  conditionSchema,
  fields,
  flag,
  integer,
  OWN_VERSION,
  open,
  openList,
  type Resource,
  text,
  textMap,
} from "../fields.ts";

export const pgUpgradeSpec = fields({
  image: text.describe("An image that holds both versions' programs."),
  toPostgresImage: text.describe("The image that the cluster runs after the upgrade."),
  imagePullPolicy: z.enum(["Always", "Never", "IfNotPresent"]),
  imagePullSecrets: openList,
  jobs: integer.min(0).describe("How many processes pg_upgrade may use."),
  transferMethod: z.enum(["Link", "Copy", "Clone", "CopyFileRange"]),
  metadata: fields({ labels: textMap, annotations: textMap }),
  resources: open,
  affinity: open,
  tolerations: openList,
  priorityClassName: text,
}).extend({
  postgresClusterName: text.min(1).describe("The cluster to upgrade, in the same namespace."),
  fromPostgresVersion: integer,
  toPostgresVersion: integer,
});

/** Our own kind's spec. Nothing prunes these fields there. */
export const upgradeSpec = pgUpgradeSpec.extend({
  undo: z
    .object({
      upgradeName: text.min(1).describe("The finished upgrade whose snapshot takes the place of the data."),
      discardLaterWrites: flag.optional().describe("Must be true: what was written since that upgrade is discarded."),
    })
    .optional()
    .describe("Go back to an upgrade's snapshot, which has the version toPostgresVersion."),
});

export const upgradeStatusSchema = fields({ conditions: z.array(conditionSchema), observedGeneration: integer });

export type PgUpgradeSpec = z.infer<typeof upgradeSpec>;
export type PgUpgradeStatus = z.infer<typeof upgradeStatusSchema>;
export type Upgrade = Resource<PgUpgradeSpec, PgUpgradeStatus>;

export const pgUpgradeKind: Kind<Upgrade> = {
  apiVersion: "postgres-operator.crunchydata.com/v1beta1",
  kind: "PGUpgrade",
  plural: "pgupgrades",
};

/** Refloat's twin of PGUpgrade, which Crunchy's operator does not see. */
export const upgradeKind: Kind<Upgrade> = { apiVersion: OWN_VERSION, kind: "Upgrade", plural: "upgrades" };

export const UPGRADE_KINDS = [pgUpgradeKind, upgradeKind] as const;
