import { Refusal } from "../../../shared/errors.ts";
import { hasLeft, planOutdated } from "../../../shared/recovery/choose-timeline.ts";
import type { History } from "../../../shared/recovery/history.ts";
import { planRecovery } from "../../../shared/recovery/plan.ts";
import { cannotRestore } from "../../../shared/recovery/route.ts";
import { haveOneName } from "../../../shared/recovery/timeline.ts";
import { type ArchivePlaces, type Archives, withArchives } from "../../../shared/repository/archives.ts";
import { findTenant } from "../../../shared/repository/catalog.ts";
import type { BackupPoint } from "../../../shared/repository/manifest-schema.ts";
import { despiteCompaction } from "../../../shared/repository/open-segments.ts";
import { openStore } from "../../../shared/storage/open-store.ts";
import type { EngineContext } from "../engines/engine.ts";
import type { AgentContext } from "../protocol/protocol.ts";
import { archiveForPlan } from "./live-end.ts";
import type { CopySource, PitrInput, Replay } from "./request.ts";

/** Finds the backup's binlogs and checks the route to the target, then calls `use` with the archives open. */
export function withPlan<T>(
  source: CopySource,
  point: BackupPoint,
  context: EngineContext,
  use: (replay?: Replay) => Promise<T>,
): Promise<T> {
  const { pitr } = source;
  if (!pitr) return use();
  const { target, timeline, crossGaps, plannedOn } = pitr;
  return withTaskArchives(pitr.archives, context, async (archives) => {
    // The first site may go down during a download of hours, with segments that no mirror has yet.
    archives.refill = async () => context.sites?.outage && archiveForPlan(source, context);
    const {
      route,
      collected,
      replayLimit,
      target: located,
    } = await despiteCompaction(async () => {
      const history = await readHistory(archives, pitr, point);
      if (plannedOn && history.live && hasLeft(history, plannedOn)) throw planOutdated(plannedOn, history.live.id);
      return planRecovery(history, archives, { target, timeline, crossGaps, backup: history.backups[0] });
    }).catch(async (error) => {
      throw error instanceof Refusal && error.reason === "BinlogsNotFound"
        ? await notFound(archives, pitr, point)
        : error;
    });
    return use({
      archives,
      route,
      target: located,
      crossGaps,
      collected,
      reaches: replayLimit.position,
      settings: pitr.settings,
    });
  });
}

export function withTaskArchives<T>(
  places: ArchivePlaces,
  context: AgentContext,
  use: (archives: Archives) => Promise<T>,
): Promise<T> {
  return withArchives(places, (storage) => openStore(storage, context.readSecret, { sites: context.sites }), use);
}

export function readHistory(archives: Archives, { lineage }: PitrInput, point: BackupPoint): Promise<History> {
  const database = lineage?.database ?? point.database;
  const foreign = !haveOneName(database, {
    ...point.database,
    namespace: point.database.namespace || database.namespace,
  });
  return archives.readHistory({ database, ...lineage, backups: [{ kind: "", name: "", point, foreign }] });
}

async function notFound({ stores }: Archives, { target }: PitrInput, point: BackupPoint): Promise<Refusal> {
  const searched: string[] = [];
  for (const store of stores) {
    const tenant = await findTenant(store).catch(() => undefined);
    const holds = tenant ? `the archive of another database or history, such as ${tenant}` : "no archive";
    searched.push(`${store.url()} holds ${holds}`);
  }
  const database = [point.database.namespace, point.database.name].filter(Boolean).join("/") || "its cluster";
  const mend = `Point spec.pitr.backupSource at the storage that ${database} archived to, or restore without spec.pitr.`;
  const why = `the backup's archive (timeline ${point.timeline}) was not found: ${searched.join("; ")}.`;
  return cannotRestore(target, "BinlogsNotFound", `${why} ${mend}`);
}
