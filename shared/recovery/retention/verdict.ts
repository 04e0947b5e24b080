import { z } from "zod";
import { describeLock, LOCKED } from "../../storage/versions.ts";

export const verdictSchema = z.object({
  /** A StoredBackup is one in a bucket that has no object among this database's backups. */
  type: z.enum(["Backup", "StoredBackup", "Binlogs", "Timeline", "Snapshot", "Drill"]),
  /** The kind, where the subject is a Kubernetes object. */
  kind: z.string().optional(),
  name: z.string(),
  keep: z.boolean(),
  /** One CamelCase word. */
  reason: z.string(),
  message: z.string(),
  /** When the subject was taken, or for binlogs their newest commit. */
  at: z.string().optional(),
  objects: z.number().optional(),
  bytes: z.number().optional(),
});

/** What retention does with one thing, and why. */
export type Verdict = z.infer<typeof verdictSchema>;

export type Why = Pick<Verdict, "keep" | "reason" | "message">;

/** A verdict with the thing that it is about. */
export interface Judged<Subject> {
  subject: Subject;
  verdict: Verdict;
}

export function keep(reason: string, message: string): Why {
  return { keep: true, reason, message };
}

export function drop(reason: string, message: string): Why {
  return { keep: false, reason, message };
}

/** What would go waits for its lock. */
export function unlessLocked(why: Why, until: number | undefined, subject = "It is"): Why {
  return why.keep || !until ? why : keep(LOCKED, `${subject} ${describeLock(until)}, and no rule keeps it after that.`);
}

export function dropped<Subject>(all: readonly Judged<Subject>[]): Judged<Subject>[] {
  return all.filter(({ verdict }) => !verdict.keep);
}
