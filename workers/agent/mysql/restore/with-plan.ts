import { findTenant, readCatalog } from "../../../../shared/archive/catalog.ts";
import { despiteCompaction } from "../../../../shared/archive/open-segments.ts";
import {
  type BackupPoint,
  cannotRestore,
  isArchived,
  planRestore,
  type RestoreRequest,
  type Route,
} from "../../../../shared/archive/plan-restore.ts";
import { readSegmentHeader } from "../../../../shared/archive/segment.ts";
import { checkReach, surveyRoute } from "../../../../shared/archive/survey-route.ts";
import { Refusal } from "../../../../shared/errors.ts";
import { collectedRoute } from "../../../../shared/percona/collected-route.ts";
import type { ObjectStore } from "../../../../shared/storage/object-store.ts";
import type { AgentContext } from "../../protocol.ts";
import { withTaskStore } from "../../task-store.ts";
import type { CopySource } from "./request.ts";
import type { Replay } from "./roll-forward.ts";

/** Finds the backup's binlogs and checks the way to the target, then calls `use` with the archive open. */
export async function withPlan<T>(
  input: CopySource,
  point: BackupPoint,
  context: AgentContext,
  use: (replay?: Replay) => Promise<T>,
): Promise<T> {
  if (!input.pitr) return use();
  const { target, timeline, crossGaps, archives } = input.pitr;
  const into = input.into ?? point.database;
  // Percona's backups know their cluster by its name alone.
  const backup = !point.database.uid && point.database.name === into.name ? { ...point, database: into } : point;
  const searched: string[] = [];
  for (const storage of archives) {
    const done = await withTaskStore(storage, context, async (store) => {
      const route = await findRoute(store, { backup, target, into, timeline }, crossGaps);
      if (route) return { result: await use({ store, route, target, crossGaps }) };
      const tenant = await findTenant(store);
      searched.push(
        tenant
          ? `${store.url()} holds the binlogs of another database or history, such as ${tenant}`
          : `${store.url()} holds no binlogs`,
      );
      return undefined;
    });
    if (done) return done.result;
  }
  const database = [backup.database.namespace, backup.database.name].filter(Boolean).join("/") || "its cluster";
  const mend = `Point spec.pitr.backupSource at the storage that ${database} archived to, or restore without spec.pitr.`;
  throw cannotRestore(
    target,
    "BinlogsNotFound",
    `the backup's binlogs (timeline ${backup.timeline}) were not found: ${searched.join("; ")}. ${mend}`,
  );
}

/** Refloat's own archive comes first. Where that does not lead to the target, Percona's collector may have the way. */
async function findRoute(store: ObjectStore, request: RestoreRequest, crossGaps: boolean): Promise<Route | undefined> {
  const { backup, target } = request;
  const checked = async (route: Route | undefined): Promise<Route | undefined> => {
    if (!route || !isArchived(route)) return undefined;
    const reach = await surveyRoute(route, backup, (segment) => readSegmentHeader(store, segment));
    checkReach(reach, target, store.url(), { crossGaps });
    return route;
  };
  const own = async (): Promise<Route | undefined> => {
    const catalog = await readCatalog(store, backup.timeline);
    return checked([...catalog.values()].some(({ head }) => head) ? planRestore(catalog, request) : undefined);
  };
  const collected = async (): Promise<Route | undefined> => checked(await collectedRoute(store, backup, target));
  try {
    const route = await despiteCompaction(own);
    if (route) return route;
  } catch (error) {
    // The collector's files stop where Refloat took over, so they cannot stand in for the end of history.
    const isFixedPoint = target.type === "date" || target.type === "transaction";
    const mayHelp = error instanceof Refusal && isFixedPoint && !request.timeline && !error.reason.includes("Timeline");
    const route = mayHelp && (await collected().catch(() => undefined));
    if (route) return route;
    throw error;
  }
  return collected();
}
