import { z } from "zod";
import { Refusal } from "../errors.ts";
import type { Pitr } from "../recovery/target.ts";
import { flag, integer, text } from "../resources/fields.ts";
import { BACKUP_TYPES } from "../resources/operations/backup.ts";
import { onlineSpec } from "../resources/operations/upgrade.ts";

/* What the API accepts. A field that is not known is refused: a misspelt `tables` must not restore a whole database. */

export const namespaceName = text.regex(/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/, "must be a namespace's name");
export const objectName = text
  .max(253)
  .regex(/^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$/, "must be lower-case letters, digits, dots and dashes");

const common = {
  namespace: namespaceName,
  database: objectName.describe("The database's name."),
  kind: text.optional().describe("The database's kind, where two kinds have that name."),
  name: objectName.optional().describe("The new object's name. One is made up when left out."),
};

export const targetRequestSchema = z.strictObject({
  type: z.enum(["latest", "date", "transaction", "skip", "point"]),
  date: text.optional().describe("For type date: RFC 3339, or YYYY-MM-DD HH:MM:SS in UTC."),
  gtid: text
    .optional()
    .describe(
      "For type transaction, the one to stop before: a GTID, or PostgreSQL's id or LSN. For type skip, the set to leave out.",
    ),
  name: text.optional().describe("For type point, the name of PostgreSQL's restore point."),
});

/** A date or a GTID that the type does not read would be passed over, and the restore would go to another point. */
export function refuseStrayFields({ type, date, gtid, name }: Pitr): void {
  const stray = (field: string, types: string): Refusal =>
    new Refusal(
      "InvalidTarget",
      `${field} has no effect with type ${type}. Set type to ${types}, or leave ${field} out.`,
    );
  if (date && type !== "date") throw stray("date", "date");
  if (name && type !== "point") throw stray("name", "point");
  if (gtid && type !== "transaction" && type !== "skip") throw stray("gtid", "transaction or skip");
}

export const backupRequestSchema = z.strictObject({
  ...common,
  storage: text.optional().describe("When left out: that of its first schedule, else of its archive, else its first."),
  type: z.enum(BACKUP_TYPES).optional().describe("Full when left out."),
});

export const restoreRequestSchema = z.strictObject({
  ...common,
  backup: objectName.optional().describe("When left out, the best one for the target."),
  target: targetRequestSchema.optional().describe("When left out, the backup is restored as it is."),
  timeline: text.optional().describe("The timeline to follow, where the target alone does not tell."),
  undo: flag
    .optional()
    .describe("Go back to the data that the last restore replaced. Give no backup or target with it."),
  plannedOn: text.optional().describe("From the plan. The restore is refused if the database has left that timeline."),
  tables: z
    .array(z.strictObject({ name: text.describe("SCHEMA.TABLE, or SCHEMA.*"), as: text.optional() }))
    .min(1)
    .optional()
    .describe("Bring back only these. The database keeps serving."),
  replace: flag
    .optional()
    .describe("MySQL and MariaDB, with `tables`: put each in place of the live one, which is kept aside."),
  confirm: text.optional().describe("The database's name. Needed unless `tables` is given without `replace`."),
});

export const upgradeRequestSchema = z.strictObject({
  ...common,
  toVersion: integer.min(10),
  dryRun: flag.optional().describe("Only rehearse. The database keeps serving."),
  image: text.optional().describe("An image that holds both versions' programs."),
  toImage: text.optional().describe("The image that the cluster runs afterwards."),
  online: onlineSpec.strict().optional().describe("Upgrade a copy while the database serves, and swap it in."),
  confirm: text.optional().describe("The database's name. Needed unless `dryRun` is true."),
});

export const approvalRequestSchema = z.strictObject({ confirm: text.describe("The database's name.") });

export const drillRequestSchema = z.strictObject({
  ...common,
  backup: objectName.optional().describe("The newest when left out."),
  mode: z.enum(["Restore", "Verify"]).optional(),
});

export const signInRequestSchema = z.strictObject({ token: text.min(1) });

export type TargetRequest = z.infer<typeof targetRequestSchema>;
export type BackupRequest = z.infer<typeof backupRequestSchema>;
export type RestoreRequest = z.infer<typeof restoreRequestSchema>;
export type UpgradeRequest = z.infer<typeof upgradeRequestSchema>;
export type DrillRequest = z.infer<typeof drillRequestSchema>;
