import { findTenant, readCatalog } from "../../../../shared/archive/catalog.ts";
import { type BackupPoint, cannotRestore, isArchived, planRestore } from "../../../../shared/archive/plan-restore.ts";
import { readSegmentHeader } from "../../../../shared/archive/segment.ts";
import { checkReach, surveyRoute } from "../../../../shared/archive/survey-route.ts";
import type { AgentContext } from "../../protocol.ts";
import { withTaskStore } from "../../task-store.ts";
import type { CopySource } from "./request.ts";
import type { Replay } from "./roll-forward.ts";

/** Finds the backup's binlogs and checks the way to the target, then calls `use` with the archive open. */
export async function withPlan<T>(
  input: CopySource,
  backup: BackupPoint,
  context: AgentContext,
  use: (replay?: Replay) => Promise<T>,
): Promise<T> {
  if (!input.pitr) return use();
  const { target, timeline, crossGaps, archives } = input.pitr;
  const searched: string[] = [];
  for (const storage of archives) {
    const done = await withTaskStore(storage, context, async (store) => {
      const catalog = await readCatalog(store, backup.timeline);
      const request = { backup, target, into: input.into ?? backup.database, timeline };
      const route = [...catalog.values()].some(({ head }) => head) ? planRestore(catalog, request) : [];
      if (!isArchived(route)) {
        const tenant = await findTenant(store);
        searched.push(
          tenant
            ? `${store.url()} holds the binlogs of another database or history, such as ${tenant}`
            : `${store.url()} holds no binlogs`,
        );
        return undefined;
      }
      const reach = await surveyRoute(route, backup, (segment) => readSegmentHeader(store, segment));
      checkReach(reach, target, store.url(), { crossGaps });
      return { result: await use({ store, route, target, crossGaps }) };
    });
    if (done) return done.result;
  }
  const { namespace, name } = backup.database;
  const mend = `Point spec.pitr.backupSource at the storage that ${namespace}/${name} archived to, or restore without spec.pitr.`;
  throw cannotRestore(
    target,
    "BinlogsNotFound",
    `the backup's binlogs (timeline ${backup.timeline}) were not found: ${searched.join("; ")}. ${mend}`,
  );
}
