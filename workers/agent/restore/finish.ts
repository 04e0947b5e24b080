import { messageOf } from "../../../shared/errors.ts";
import { originSchema, type TimelineOrigin } from "../../../shared/recovery/origin.ts";
import { recordOrigin } from "../../../shared/repository/catalog.ts";
import type { DatabaseIdentity } from "../../../shared/repository/manifest-schema.ts";
import type { Storage } from "../../../shared/storage/object-store.ts";
import type { Access } from "../engines/access.ts";
import type { EngineContext } from "../engines/engine.ts";
import { writeArchive } from "./other-sites.ts";
import type { SwapResult } from "./swap.ts";

export interface FinishInput {
  into: DatabaseIdentity;
  /** Lists the restored member alone. */
  access: Access;
  ownArchive?: Storage;
  swap: SwapResult;
}

/** Once the restored database answers: records the timeline that it began. */
export async function finishRestore(input: FinishInput, context: EngineContext): Promise<{ origin: TimelineOrigin }> {
  const { access, ownArchive, swap } = input;
  const { server: timeline } = await context.engine.server.readEnd(access, context);
  const { copy, stoppedAt, oldServer = "" } = swap;
  const origin = originSchema.parse({
    timeline,
    parent: copy.server,
    forkedAt: copy.position,
    skipped: copy.skipped,
    startedAt: new Date(stoppedAt).toISOString(),
    firstBinlogAt: await context.engine.files.firstBinlogAt?.(context.setting("dataDir")),
    replaced: oldServer,
    base: copy.base,
  });
  // The database's record of the timeline must not wait for a storage. Its archiver writes the fork again at its start.
  if (ownArchive) {
    await writeArchive(ownArchive, context, (store) => recordOrigin(store, input.into, origin)).catch((error) =>
      context.report({ message: `The archive could not be told of the new timeline: ${messageOf(error)}` }),
    );
  }
  return { origin };
}
