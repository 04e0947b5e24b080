import { formatTime, kubeTime } from "../../../shared/format.ts";
import type { LockState, MirrorState } from "../../../shared/resources/policy/mirrors.ts";
import type { Problem, Protection } from "../../../shared/resources/policy/protection.ts";
import type { LockReport, MirrorReport, SitesReport, Trouble } from "../../agent/protocol/protocol.ts";

/** What the policy asks for. `trouble` is what the worker itself has found wrong with it. */
export interface Asked {
  mirrors: { name: string; url?: string; trouble?: Trouble }[];
  locks: { storage: string; trouble?: Trouble }[];
}

/** With neither, the task is starting. */
export interface TaskState {
  report?: SitesReport;
  trouble?: Trouble;
}

type Finding = Omit<Problem, "since">;

export interface SitesVerdict {
  mirrors?: MirrorState[];
  locks?: LockState[];
  findings: Finding[];
}

const TAMPERED = "LockedBackupDisplaced";
const ARCHIVE_LIMIT_MS = 15 * 60_000;
const BACKUP_LIMIT_MS = 24 * 3_600_000;

/** What the status says of mirrors and locks. What a task that has just started cannot tell yet stays as it was. */
export function judgeSites(asked: Asked, task: TaskState, before: Protection | undefined, now: number): SitesVerdict {
  const findings: Finding[] = [];
  const still = (types: string[], subject: string): Finding[] =>
    (before?.problems ?? []).filter((problem) => types.includes(problem.type) && problem.subject === subject);
  const judgeLock = (subject: string, { isKnown, trouble, displaced }: LockReport): void => {
    const message = `What the window needs in ${subject} is not being locked: ${trouble?.message}`;
    if (trouble) findings.push({ type: "LockFailed", subject, reason: trouble.reason, message });
    if (displaced) findings.push(tampered(subject, displaced));
    else if (!isKnown) findings.push(...still(trouble ? [TAMPERED] : ["LockFailed", TAMPERED], subject));
  };

  const mirrors = asked.mirrors.map(({ name, url, trouble: own }): MirrorState => {
    const report = task.report?.mirrors.find((one) => one.name === name);
    const known = before?.mirrors?.find((one) => one.name === name && one.url === url);
    const trouble = own ?? task.trouble ?? report?.trouble;
    const times = report && !own ? [report.archiveBehindSince, report.backupsBehindSince] : [kubeTime(new Date(now))];
    const behindSince = times.some(Boolean) ? [...times, known?.behindSince].filter(Boolean).sort()[0] : undefined;
    const message = `Mirror ${name} is not being kept up: ${trouble?.message}`;
    if (trouble) findings.push({ type: "MirrorStalled", subject: name, reason: trouble.reason, message });
    else if (report && isFarBehind(report, now)) findings.push(farBehind(name, behindSince as string));
    else if (behindSince) findings.push(...still(["MirrorStalled", "MirrorBehind"], name));
    else if (report && !report.lastBackup && now - Date.parse(before?.lastBackup?.at ?? "") > ARCHIVE_LIMIT_MS)
      findings.push(withoutBackup(name));
    const lock = report?.lock ?? { isKnown: report !== undefined };
    judgeLock(`mirror ${name}`, lock);
    return {
      name,
      url,
      lastBackup: report?.lastBackup ?? (behindSince ? known?.lastBackup : undefined),
      lastCommitAt: report?.lastCommitAt ?? (behindSince && known?.lastCommitAt),
      behindSince,
      lockedUntil: (lock.isKnown ? lock : known)?.lockedUntil,
    };
  });
  const locks = asked.locks.map(({ storage, trouble }): LockState => {
    const report = task.report?.locks.find((one) => one.storage === storage);
    const known = before?.locks?.find((one) => one.storage === storage);
    judgeLock(`storage ${storage}`, { isKnown: false, ...report, trouble: trouble ?? task.trouble ?? report?.trouble });
    return { storage, lockedUntil: (report?.isKnown ? report : known)?.lockedUntil };
  });
  return { mirrors: mirrors.length > 0 ? mirrors : undefined, locks: locks.length > 0 ? locks : undefined, findings };
}

function isFarBehind({ archiveBehindSince, backupsBehindSince }: MirrorReport, now: number): boolean {
  const ageOf = (since: string | undefined): number => (since ? now - Date.parse(since) : 0);
  return ageOf(archiveBehindSince) > ARCHIVE_LIMIT_MS || ageOf(backupsBehindSince) > BACKUP_LIMIT_MS;
}

function farBehind(name: string, since: string): Finding {
  const message = `Mirror ${name} has been catching up since ${formatTime(new Date(since))}. Give it a faster link, or raise spec.bandwidth.backups.`;
  return { type: "MirrorBehind", subject: name, reason: "MirrorBehind", message };
}

function withoutBackup(name: string): Finding {
  const message = `Mirror ${name} holds no backup, since none lies in a bucket and prefix that the database has now. Take a backup to one.`;
  return { type: "MirrorBehind", subject: name, reason: "MirrorHasNoBackup", message };
}

function tampered(subject: string, url: string): Finding {
  const message = `Someone has deleted or overwritten ${url}. Its locked version still restores. Find out who has the key of ${subject}, change that key, and take a full backup.`;
  return { type: TAMPERED, subject, reason: TAMPERED, message };
}
