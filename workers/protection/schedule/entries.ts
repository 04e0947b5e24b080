import type { Database } from "../../../shared/database/database.ts";
import { findStorage, remoteStorage } from "../../../shared/database/lookup.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { Kind, KubeObject } from "../../../shared/kube/kube-client.ts";
import type { BackupType } from "../../../shared/resources/operations/backup.ts";
import type { BackupPolicy } from "../../../shared/resources/policy/backup-policy.ts";
import type { ScheduleState } from "../../../shared/resources/policy/protection.ts";
import { parseSchedule, type Schedule } from "../../../shared/schedule/cron.ts";
import type { Subject } from "../subject.ts";

/** One schedule, as its owner's spec gives it. */
export interface Entry {
  owner: KubeObject;
  /** The kind of backup that a host's own schedule makes. A policy's makes ours. */
  hostKind?: Kind;
  /** The schedule's path in the spec. It names the schedule in its owner's ledger, and in messages. */
  field: string;
  name: string;
  action: ScheduleState["action"];
  text: string;
  storageName?: string;
  type?: BackupType;
  /** Deleting one of its backups leaves the data in storage. */
  keepsData?: boolean;
}

export type ValidEntry = Entry & { schedule: Schedule };
export type CheckedEntry = ValidEntry | (Entry & { problem: string });

/** With upstream's prefix a schedule's name must fit a label's 63 characters. */
const NAME = /^[A-Za-z0-9]([\w.-]{0,55}[A-Za-z0-9])?$/;

/** Every schedule of a database: its own and its policy's. */
export function entriesOf(subject: Subject): CheckedEntry[] {
  const { backedUp: database, ours, policy } = subject;
  const entries = [...(database && ours ? hostEntries(database) : []), ...(policy ? policyEntries(policy) : [])];
  return entries.map((entry, index) => {
    try {
      if (entries.findIndex(({ field }) => field === entry.field) < index)
        throw invalid("Its name is used twice. Rename it.");
      return { ...entry, schedule: check(entry, subject) };
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return { ...entry, problem: `${entry.field} ("${entry.text}") cannot run. ${error.message}` };
    }
  });
}

export function isValid(entry: CheckedEntry): entry is ValidEntry {
  return "schedule" in entry;
}

function hostEntries(owner: Database): Entry[] {
  return owner.schedules.map(({ kind, field, name, schedule, storageName, retention }) => ({
    owner,
    hostKind: kind,
    field,
    name,
    action: "Backup",
    text: schedule,
    storageName,
    keepsData: retention?.deleteFromStorage === false,
  }));
}

function policyEntries(owner: BackupPolicy): Entry[] {
  const { schedules = [], drills } = owner.spec ?? {};
  const backups = schedules.map(
    ({ name, schedule, storageName, type = "Incremental" }): Entry => ({
      owner,
      type,
      field: `spec.schedules[${name}]`,
      name,
      action: "Backup",
      text: schedule,
      storageName,
    }),
  );
  const drill = (key: "schedule" | "verifySchedule", action: Entry["action"]): Entry[] => {
    const text = drills?.[key];
    return text ? [{ owner, field: `spec.drills.${key}`, name: action.toLowerCase(), action, text }] : [];
  };
  return [...backups, ...drill("schedule", "Drill"), ...drill("verifySchedule", "Verify")];
}

function check({ name, action, text, storageName }: Entry, { hasBackups, backedUp: database }: Subject): Schedule {
  if (!hasBackups)
    throw invalid(
      "Only a database with storages is backed up on a schedule. Give the policy spec.storages, or remove this.",
    );
  if (!NAME.test(name)) {
    throw invalid(
      "Its name goes into a label. Use up to 57 letters, digits, dots and dashes, with a letter or digit at each end.",
    );
  }
  const schedule = parseSchedule(text);
  if (database && action === "Backup" && findStorage(database, storageName, "its storageName").type !== "filesystem") {
    remoteStorage(database, storageName, "its storageName");
  }
  return schedule;
}

function invalid(message: string): Refusal {
  return new Refusal("InvalidSchedule", message);
}
