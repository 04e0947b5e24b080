import { type Retention, retentionSchema } from "../../resources/policy/retention.ts";
import { unknownField } from "../../resources/unknown-field.ts";
import { parseDuration } from "../../time/duration.ts";
import { type Counts, PERIODS } from "./counts.ts";

/** What the user has asked for. */
export interface Rules {
  /** Missing unless the policy has a count or a window. */
  policy?: PolicyRules;
  /** By name, how many backups to keep of each schedule in the database's own spec that has a count. */
  schedules: ReadonlyMap<string, number>;
  /** How long a safety backup stays. It holds whether or not any other retention is asked for. */
  safetyBackups: { text: string; ms: number };
  dryRun: boolean;
  /** Rules that cannot be read. While there is one, nothing is pruned. */
  problems: string[];
}

export interface PolicyRules {
  counts: Counts;
  window?: { text: string; ms: number };
  includeManual: boolean;
  binlogsForWindowOnly: boolean;
}

/** What an entry of a database's own schedule says of retention. */
export interface ScheduleRule {
  name: string;
  keep?: number;
  retention?: { type?: string; count?: number };
}

const SAFETY_BACKUPS_KEPT = { text: "7d", ms: 7 * 86_400_000 };
const LONGEST_WINDOW_MS = 36_500 * 86_400_000;

export function readRules(own: readonly ScheduleRule[] = [], retention: Retention = {}): Rules {
  // Without a misspelt rule, the others would delete more than was meant.
  const misspelt = unknownField(retention, retentionSchema, "spec.retention");
  const problems = misspelt ? [misspelt] : [];
  const schedules = new Map<string, number>();
  for (const [index, schedule] of own.entries()) {
    const { type = "count", count = 0 } = schedule.retention ?? { count: schedule.keep };
    if (type !== "count")
      problems.push(`spec.backup.schedule[${index}].retention.type is ${JSON.stringify(type)}. Set it to count.`);
    // Entries of one name cannot tell their backups apart, so the one that keeps most holds.
    const wanted = count > 0 ? count : Number.POSITIVE_INFINITY;
    schedules.set(schedule.name, Math.max(schedules.get(schedule.name) ?? 0, wanted));
  }
  for (const [name, count] of schedules) if (!Number.isFinite(count)) schedules.delete(name);

  const duration = (field: string, given: string | undefined): { text: string; ms: number } | undefined => {
    const text = given?.trim();
    const ms = text ? parseWindow(text) : undefined;
    const mend = "Write up to 100 years in s, m, h, d or w, such as 7d or 1d12h.";
    if (text && !ms) problems.push(`spec.retention.${field} is ${JSON.stringify(text)}. ${mend}`);
    return text && ms ? { text, ms } : undefined;
  };
  const window = duration("window", retention.window);
  const safetyBackups = duration("safetyBackups", retention.safetyBackups) ?? SAFETY_BACKUPS_KEPT;
  const binlogsForWindowOnly = retention.binlogs === "Window";
  if (binlogsForWindowOnly && !retention.window?.trim())
    problems.push("spec.retention.binlogs is Window, but there is no spec.retention.window. Set one.");

  const asks = window || retention.keep || PERIODS.some(({ field }) => retention[field]);
  const includeManual = retention.includeManual === true;
  const policy = asks ? { counts: retention, window, includeManual, binlogsForWindowOnly } : undefined;
  return { policy, schedules, safetyBackups, dryRun: retention.dryRun === true, problems };
}

export function asksForRetention({ policy, schedules }: Rules): boolean {
  return policy !== undefined || schedules.size > 0;
}

/** One phrase a rule, for people. */
export function describeRules({ policy, schedules }: Rules): string[] {
  const { counts = {}, window, includeManual, binlogsForWindowOnly } = policy ?? {};
  return [
    ...[...schedules].map(([name, count]) => `the newest ${count} of schedule ${name}`),
    counts.keep && `the newest ${counts.keep}`,
    ...PERIODS.map(({ field }) => counts[field] && `${counts[field]} ${field}`),
    window && `every second of the last ${window.text}`,
    binlogsForWindowOnly && "binlogs for the window only",
    policy && !includeManual && "every manual backup",
  ].filter((phrase) => typeof phrase === "string");
}

function parseWindow(text: string): number | undefined {
  const ms = parseDuration(text);
  return ms !== undefined && ms <= LONGEST_WINDOW_MS ? ms : undefined;
}
