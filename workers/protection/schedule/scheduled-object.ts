import { createHash } from "node:crypto";
import { crc32 } from "node:zlib";
import type { Database } from "../../../shared/database/database.ts";
import { refOf } from "../../../shared/database/kinds.ts";
import { findStorage } from "../../../shared/database/lookup.ts";
import { kubeTime } from "../../../shared/format.ts";
import type { Kind, KubeObject, Metadata } from "../../../shared/kube/kube-client.ts";
import { MISSED_SINCE, SCHEDULE_LABEL, TICK } from "../../../shared/resources/annotations.ts";
import { type BackupSpec, backupKind } from "../../../shared/resources/operations/backup.ts";
import { type Drill, type DrillSpec, drillKind } from "../../../shared/resources/operations/drill.ts";
import { targeting } from "../../../shared/resources/operations/operation-kinds.ts";
import {
  deletionFinalizer,
  isOfClusterSchedule,
  policyScheduleOf,
  upstreamLabels,
} from "../../../shared/schedule/labels.ts";
import type { Entry } from "./entries.ts";

/** What one tick creates. */
export interface ScheduledObject {
  kind: Kind;
  /** Candidate names. The first that no other object has is used. */
  names: string[];
  metadata: Pick<Metadata, "namespace" | "labels" | "annotations" | "finalizers">;
  spec: BackupSpec | DrillSpec;
}

export function scheduledObject(entry: Entry, database: Database, tick: number, missedSince?: number): ScheduledObject {
  const { namespace, name } = database.metadata;
  const annotations = {
    [TICK]: kubeTime(new Date(tick)),
    ...(missedSince === undefined ? {} : { [MISSED_SINCE]: kubeTime(new Date(missedSince)) }),
  };
  const names = [ownName(entry, name, tick)];
  const policyLabel = { [SCHEDULE_LABEL]: entry.name };
  if (entry.action !== "Backup") {
    const spec = { ...targeting(refOf(database)), mode: modeOf(entry) };
    return { kind: drillKind, names, metadata: { namespace, annotations, labels: policyLabel }, spec };
  }

  const { storageName } = entry;
  const onClaim = findStorage(database, storageName, "storageName").type === "filesystem";
  const finalizers = onClaim || entry.keepsData ? undefined : [deletionFinalizer(database)];
  const metadata = { namespace, annotations, finalizers, labels: upstreamLabels(database, entry.name) };
  const spec = { ...targeting(refOf(database)), storageName, ...(entry.type && { type: entry.type }) };
  return entry.hostKind
    ? { kind: entry.hostKind, names: [upstreamName(entry, name, tick), ...names], metadata, spec }
    : { kind: backupKind, names, metadata: { ...metadata, labels: { ...metadata.labels, ...policyLabel } }, spec };
}

/** Whether the schedule made this backup or drill of its database. */
export function isMadeBy(entry: Entry, object: KubeObject): boolean {
  if (entry.hostKind) return isOfClusterSchedule(object, entry.owner.metadata, entry.name);
  if (policyScheduleOf(object) !== entry.name) return false;
  if (entry.action === "Backup") return object.kind === backupKind.kind;
  return object.kind === drillKind.kind && (object as Drill).spec?.mode === modeOf(entry);
}

function modeOf({ action }: Entry): DrillSpec["mode"] {
  return action === "Verify" ? "Verify" : "Restore";
}

/** Upstream's backup name. Its numbers are unpadded and its parts cut short, so two ticks or schedules may share it. */
function upstreamName({ text, storageName = "" }: Entry, database: string, tick: number): string {
  const time = kubeTime(new Date(tick)).match(/\d+/g)?.map(Number).join("");
  return `cron-${namePart(database, 16)}-${namePart(storageName, 16)}-${time}-${crc32(text).toString(32).slice(0, 5)}`;
}

/** At most 63 characters. */
function ownName({ field, name }: Entry, database: string, tick: number): string {
  const time = kubeTime(new Date(tick)).replace(/[-:Z]/g, "").replace("T", "-");
  const hash = createHash("sha256").update(`${database}/${field}`).digest("hex").slice(0, 6);
  return `${namePart(database, 22)}-${namePart(name, 17)}-${time}-${hash}`;
}

function namePart(text: string, length: number): string {
  return text
    .slice(0, length)
    .toLowerCase()
    .replace(/[^a-z0-9-]/g, "-");
}
