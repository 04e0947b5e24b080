import { z } from "zod";
import type { Kind } from "../../kube/kube-client.ts";
import { conditionSchema, fields, flag, OWN_VERSION, type Resource, text, time } from "../fields.ts";
import { sqlCheckSchema } from "../policy/drills.ts";
import { targetRefSchema } from "../target-ref.ts";

export const drillSpec = fields({
  pxcCluster: text.describe("The cluster whose backup is tried, in the same namespace."),
  targetRef: targetRefSchema.describe("The database whose backup is tried, in place of pxcCluster."),
  backupName: text.describe("The backup to try. The cluster's newest when left out."),
  mode: z.enum(["Restore", "Verify"]).describe("Verify only reads each part against its checksum. Restore by default."),
  checks: z.array(sqlCheckSchema).describe("Refused. Checks belong in the cluster's BackupPolicy."),
});

export const drillStatus = fields({
  state: text.describe("Starting, Running, Succeeded or Failed."),
  message: text.describe("What the drill is doing, or what it found."),
  reason: text.describe("Once it has ended: Passed, or one word for the cause."),
  inconclusive: flag.describe("It failed for a cause that says nothing of the backup, which is therefore not marked."),
  backupName: text,
  completed: time,
  recoverySeconds: z.number().describe("From the first download until the restored server answered."),
  conditions: z.array(conditionSchema),
});

export type DrillSpec = z.infer<typeof drillSpec>;
export type DrillStatus = z.infer<typeof drillStatus>;
export type Drill = Resource<DrillSpec, DrillStatus>;

export const drillKind: Kind<Drill> = { apiVersion: OWN_VERSION, kind: "Drill", plural: "drills" };
