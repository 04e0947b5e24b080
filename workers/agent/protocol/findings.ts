import { Refusal } from "../../../shared/errors.ts";
import { firstFew } from "../../../shared/format.ts";
import { blocks, type Check, type Finding } from "../../../shared/resources/operations/rehearsal.ts";

const REASONS: Partial<Record<Check, string>> = {
  Programs: "VersionMissing",
  FreeSpace: "NoSpace",
  Snapshot: "SlotUnavailable",
  SnapshotOwner: "SnapshotOfOtherDatabase",
  Settings: "SettingRejected",
  Schema: "SchemaRejected",
};

export function blocker(check: Check, problem: string, mend: string): Finding {
  return { check, severity: "blocker", problem, mend };
}

export function risk(check: Check, problem: string, mend: string): Finding {
  return { check, severity: "risk", problem, mend };
}

export function warning(check: Check, problem: string, mend: string): Finding {
  return { check, severity: "warning", problem, mend };
}

/** One finding about all these things, or none if there are none. */
export function about(names: readonly string[], finding: (names: string) => Finding): Finding[] {
  return names.length > 0 ? [finding(firstFew(names))] : [];
}

export function inWords(findings: readonly Finding[]): string {
  return findings.map(({ problem, mend }) => `${problem} ${mend}`).join(" ");
}

/** Names every finding that blocks, under the reason of the first. */
export function refusalOf(findings: readonly Finding[]): Refusal | undefined {
  const blocking = findings.filter(blocks);
  return blocking[0] && new Refusal(REASONS[blocking[0].check] ?? "UpgradeBlocked", inWords(blocking));
}

export function refuseBlockers(findings: readonly Finding[]): void {
  const refusal = refusalOf(findings);
  if (refusal) throw refusal;
}

/** What a backup's task has stored. */
export interface StoredResult {
  /** Without what it shares. */
  storedBytes: number;
  type: "Full" | "Incremental";
  /** It needs parts of other backups. */
  shares: boolean;
  /** Why it does not build on the base that it was given. */
  baseUnfit?: string;
}
