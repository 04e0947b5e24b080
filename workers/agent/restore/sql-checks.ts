import type { SqlCheck } from "../../../shared/resources/policy/drills.ts";
import type { AgentContext } from "../protocol/protocol.ts";

/** Only `CheckFailed` says something of the data. The others are faults of the check. */
const MENDS = {
  CheckFailed: "Look for the cause in the live database, or correct the check. Then drill this backup again.",
  CheckInvalid:
    "A check is one SELECT over your own databases, whose first value is a number, or in PostgreSQL a boolean.",
  CheckTimedOut: "Make it cheaper, or raise its timeoutSeconds.",
};

export interface CheckFinding {
  reason: keyof typeof MENDS;
  problem: string;
}

export const CHECK_TIMEOUT_SECONDS = 300;

const LONGEST_FINDINGS = 1500;

/** Runs every check. Returns what failed, if any did. */
export async function runEachCheck(
  checks: readonly SqlCheck[],
  context: AgentContext,
  run: (check: SqlCheck) => Promise<CheckFinding | undefined>,
): Promise<{ reason: string; message: string } | undefined> {
  const findings: CheckFinding[] = [];
  for (const check of checks) {
    context.report({ reason: "RunningChecks", message: `Running the check "${check.name}".` });
    const finding = await run(check);
    if (finding) findings.push({ ...finding, problem: `The check "${check.name}" ${finding.problem}.` });
  }
  const worst = findings.find(({ reason }) => reason === "CheckFailed") ?? findings[0];
  if (!worst) return undefined;
  const problems = [worst, ...findings.filter((other) => other !== worst)].map(({ problem }) => problem).join(" ");
  return { reason: worst.reason, message: `${problems.slice(0, LONGEST_FINDINGS)} ${MENDS[worst.reason]}` };
}

/** The value is never shown, since it may be anything in the database. */
export function judgeRow(row: (string | null)[] | undefined): CheckFinding | undefined {
  if (!row) return { reason: "CheckFailed", problem: "gave no row" };
  const [value] = row;
  if (value === undefined) return { reason: "CheckInvalid", problem: "is not a query" };
  if (value === null) return { reason: "CheckFailed", problem: "gave NULL" };
  if (!/^-?\d+(\.\d+)?(e[+-]?\d+)?$/i.test(value)) return { reason: "CheckInvalid", problem: "gave no number" };
  return Number(value) === 0 ? { reason: "CheckFailed", problem: "gave 0" } : undefined;
}
