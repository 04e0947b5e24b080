import { z } from "zod";
import type { Kind } from "../../kube/kube-client.ts";
import {
  conditionSchema,
  fields,
  flag,
  integer,
  intOrString,
  OWN_VERSION,
  open,
  openList,
  type Resource,
  text,
  textMap,
  time,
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

export const onlineSpec = fields({
  hold: flag.describe("Wait before the swap, while the copy follows. Set it to false to approve the swap."),
  maxWal: intOrString.describe("The most WAL to hold back, such as 20Gi. By default, half of its volume's free space."),
  catchUpTimeout: text.describe(
    "How long to wait for the copy to catch up, or for a transaction to end. 1h by default.",
  ),
  pgbouncer: fields({
    address: text.describe("HOST:PORT of its admin console. The port is 6432 by default."),
    secretName: text.describe("A Secret with the keys user and password of one of its admin_users."),
  }).describe("A PgBouncer to pause for the swap."),
});

/** Our own kind's spec. Nothing prunes these fields there. */
export const upgradeSpec = pgUpgradeSpec.extend({
  // Otherwise the API server would drop a bare `online:`, and leave a plain upgrade.
  online: onlineSpec
    .nullish()
    .describe("Upgrade a copy while the database serves, and swap it in. {} takes the defaults."),
  undo: z
    .object({
      upgradeName: text.min(1).describe("The finished upgrade whose snapshot takes the place of the data."),
      discardLaterWrites: flag.optional().describe("Must be true: what was written since that upgrade is discarded."),
    })
    .optional()
    .describe("Go back to an upgrade's snapshot, which has the version toPostgresVersion."),
});

export const upgradeStatusSchema = fields({ conditions: z.array(conditionSchema), observedGeneration: integer });

const comparisonSchema = z.object({ tables: integer, rows: integer, at: time });

export const onlineStatusSchema = fields({
  held: flag.describe("The copy follows, and waits for approval."),
  lagBytes: integer.describe("How much of the live server's WAL the copy has yet to apply."),
  comparison: comparisonSchema.describe("The tables that had the same rows on both servers."),
});

export const ownUpgradeStatusSchema = upgradeStatusSchema.extend({ online: onlineStatusSchema.optional() });

export type OnlineSpec = z.infer<typeof onlineSpec>;
export type OnlineStatus = z.infer<typeof onlineStatusSchema>;
export type Comparison = z.infer<typeof comparisonSchema>;
export type PgUpgradeSpec = z.infer<typeof upgradeSpec>;
export type PgUpgradeStatus = z.infer<typeof ownUpgradeStatusSchema>;
export type Upgrade = Resource<PgUpgradeSpec, PgUpgradeStatus>;

export const pgUpgradeKind: Kind<Upgrade> = {
  apiVersion: "postgres-operator.crunchydata.com/v1beta1",
  kind: "PGUpgrade",
  plural: "pgupgrades",
};

/** Refloat's twin of PGUpgrade, which Crunchy's operator does not see. */
export const upgradeKind: Kind<Upgrade> = { apiVersion: OWN_VERSION, kind: "Upgrade", plural: "upgrades" };

export const UPGRADE_KINDS = [pgUpgradeKind, upgradeKind] as const;
