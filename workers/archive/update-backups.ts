import { type Catalog, readCatalog } from "../../shared/archive/catalog.ts";
import { despiteCompaction } from "../../shared/archive/open-segments.ts";
import type { BackupPoint } from "../../shared/archive/plan-restore.ts";
import { readSegmentHeader, type Segment, type SegmentHeader } from "../../shared/archive/segment.ts";
import { listBackups, pointOf } from "../../shared/database/backups.ts";
import { archiveStorage, identityOf } from "../../shared/database/lookup.ts";
import { messageOf, Refusal } from "../../shared/errors.ts";
import { findCondition, withCondition } from "../../shared/kube/conditions.ts";
import { isConflict } from "../../shared/kube/kube-client.ts";
import { secretReader } from "../../shared/kube/secrets.ts";
import { BINLOGS_EXPIRED } from "../../shared/resources/annotations.ts";
import { kindOf } from "../../shared/resources/operation-kinds.ts";
import { type PxcBackup, pxcBackupKind } from "../../shared/resources/pxc-backup.ts";
import type { PxcCluster } from "../../shared/resources/pxc-cluster.ts";
import type { ObjectStore } from "../../shared/storage/object-store.ts";
import { withStore } from "../../shared/storage/open-store.ts";
import { Run } from "../workflow/run.ts";
import { noteLastArchived, unlessSilent } from "./newest-archived.ts";
import { EXPIRED, judgeBackup, type Restorable } from "./restorable.ts";
import type { ArchiverState } from "./run-archiver.ts";

/** Writes on each of a cluster's backups how far it can be rolled forward. Returns how many there are, and the archiver's state as the archive bears it out. */
export async function updateBackups(
  { object: cluster, services }: Run<PxcCluster>,
  reported: ArchiverState,
): Promise<{ backups: number; archiver: ArchiverState }> {
  const { namespace } = cluster.metadata;
  const backups = (await listBackups(services.kube, cluster.metadata)).flatMap((backup) => {
    const point = pointOf(backup);
    const isTheirs = services.besidePercona && backup.kind === pxcBackupKind.kind;
    return point && !backup.metadata.deletionTimestamp && !isTheirs ? [{ backup, point }] : [];
  });
  if (backups.length === 0) return { backups: 0, archiver: reported };

  let verdicts: Restorable[];
  try {
    const points = backups.map(({ point }) => point);
    verdicts = await withStore(
      archiveStorage(cluster),
      secretReader(services.kube, namespace),
      { impatient: true },
      (store) => despiteCompaction(() => judgeAll(store, cluster, points)),
    );
  } catch (error) {
    const reason = error instanceof Refusal ? error.reason : "ArchiveUnreadable";
    const condition = {
      type: "PITRReady",
      status: "Unknown" as const,
      reason,
      message: `The binlog archive cannot be read: ${messageOf(error)}`,
    };
    verdicts = backups.map(({ backup }) => ({ latestRestorableTime: backup.status?.latestRestorableTime, condition }));
  }
  const judged = backups
    .map(({ backup, point }, index) => ({
      run: new Run(services, kindOf(backup), backup),
      point,
      verdict: backup.metadata.annotations?.[BINLOGS_EXPIRED] ? EXPIRED : verdicts[index],
    }))
    .sort((a, b) => Date.parse(b.point.consistentAt) - Date.parse(a.point.consistentAt));
  const archiver = unlessSilent(reported, cluster, judged, Date.now());
  for (const { run, verdict } of judged) {
    if (verdict) await show(run, verdict, archiver);
  }
  const lastCommit = judged.reduce((newest, { verdict }) => Math.max(newest, verdict?.end?.lastCommit ?? 0), 0);
  if (judged[0]) await noteLastArchived(judged[0].run, lastCommit);
  return { backups: backups.length, archiver };
}

/** Backups of one timeline share its listing and its headers. */
async function judgeAll(store: ObjectStore, cluster: PxcCluster, points: BackupPoint[]): Promise<Restorable[]> {
  const catalogs = new Map<string, Catalog>();
  const headers = new Map<string, SegmentHeader>();
  const readHeader = async (segment: Segment): Promise<SegmentHeader> => {
    const header = headers.get(segment.key) ?? (await readSegmentHeader(store, segment));
    headers.set(segment.key, header);
    return header;
  };
  const verdicts: Restorable[] = [];
  for (const backup of points) {
    const catalog = catalogs.get(backup.timeline) ?? (await readCatalog(store, backup.timeline));
    catalogs.set(backup.timeline, catalog);
    verdicts.push(await judgeBackup(catalog, { backup, into: identityOf(cluster), archive: store.url() }, readHeader));
  }
  return verdicts;
}

async function show(
  run: Run<PxcBackup>,
  { latestRestorableTime, condition }: Restorable,
  archiver: ArchiverState,
): Promise<void> {
  const { status } = run.object;
  const hadGap = findCondition(status?.conditions, condition.type)?.status === "False";
  const others = withCondition(status?.conditions, condition);
  const conditions =
    archiver.state === "stuck"
      ? withCondition(others, {
          type: "ArchiveStalled",
          status: "True",
          reason: archiver.reason,
          message: archiver.message,
        })
      : others.filter(({ type }) => type !== "ArchiveStalled");
  try {
    await run.setStatus({ ...status, latestRestorableTime, conditions });
    if (condition.status === "False" && condition !== EXPIRED.condition && !hadGap)
      await run.event({ type: "Warning", reason: condition.reason, message: condition.message });
  } catch (error) {
    // The backup changed or went meanwhile, and that event brings another run.
    if (!isConflict(error)) throw error;
  }
}
