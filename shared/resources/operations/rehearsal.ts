import { z } from "zod";
import type { KubeObject } from "../../kube/kube-client.ts";
import { readAnnotation } from "../../kube/read-annotation.ts";
import { ACCEPT, DRY_RUN, REHEARSAL } from "../annotations.ts";

export const CHECKS = [
  "Programs",
  "Folders",
  "TransferMethod",
  "FreeSpace",
  "Snapshot",
  "SnapshotOwner",
  "Extensions",
  "ColumnTypes",
  "PreparedTransactions",
  "Databases",
  "Settings",
  "Collations",
  "ReplicationSlots",
  "Subscriptions",
  "Roles",
  "Functions",
  "SearchPath",
  "Incompatible",
  "ExtensionUpdates",
  "Differences",
  "Schema",
  "PgUpgrade",
  "Online",
  "OnlineDowntime",
  "GeneratedColumns",
  "PgBouncer",
] as const;

export const findingSchema = z.object({
  check: z.enum(CHECKS),
  /** A `risk` blocks until its check is named in the annotation `refloat.dev/accept`, which makes it a `warning`. */
  severity: z.enum(["blocker", "risk", "warning"]),
  problem: z.string(),
  mend: z.string(),
});

export const rehearsalSchema = z.object({
  findings: z.array(findingSchema),
  /** Absent where the rehearsal could not get far enough to time itself. */
  downtimeSeconds: z.number().optional(),
});

export type Check = (typeof CHECKS)[number];
export type Finding = z.infer<typeof findingSchema>;
export type Rehearsal = z.infer<typeof rehearsalSchema>;

export function isDryRun({ metadata }: KubeObject): boolean {
  return metadata.annotations?.[DRY_RUN] === "true";
}

export function blocks({ severity }: Finding): boolean {
  return severity !== "warning";
}

/** What an upgrade's rehearsal found, in a dry run or a real one. Undefined until it has ended. */
export function readRehearsal(upgrade: KubeObject): Rehearsal | undefined {
  const stored = readAnnotation(upgrade, REHEARSAL, rehearsalSchema.extend({ uid: z.string() }));
  // A manifest that was copied from a dry run brings that run's annotation along.
  return stored?.uid === upgrade.metadata.uid ? rehearsalSchema.parse(stored) : undefined;
}

/** Turns the risks that the upgrade accepts into warnings, and says of the others how to accept them. */
export function withAcceptance({ metadata }: KubeObject, findings: readonly Finding[]): Finding[] {
  const accepted = (metadata.annotations?.[ACCEPT] ?? "").split(",").map((name) => name.trim());
  return findings.map((finding) => {
    if (finding.severity !== "risk") return finding;
    if (accepted.includes(finding.check)) return { ...finding, severity: "warning" };
    return { ...finding, mend: `${finding.mend} To go ahead, list ${finding.check} in the annotation ${ACCEPT}.` };
  });
}
