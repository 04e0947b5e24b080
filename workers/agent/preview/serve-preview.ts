import { abridged } from "../../../shared/format.ts";
import type { EngineContext } from "../engines/engine.ts";
import { archiveNewest, readLiveEnds } from "../restore/live-end.ts";
import type { RestoreInput } from "../restore/request.ts";
import { type Caller, serveUntilIdle } from "./serve-until-idle.ts";

export interface PreviewInput extends Caller, Pick<RestoreInput, "backup" | "pitr" | "live" | "serving"> {}

/** Builds a read-only copy in scratch space, and serves it to its caller until it has been idle for long enough. */
export async function servePreview(input: PreviewInput, task: EngineContext): Promise<void> {
  const ends = await readLiveEnds(input, task);
  await archiveNewest(input.live, task);
  await task.engine.withReadOnlyCopy(input, ends, task, (server, { copy, shortfall, context }) => {
    const message = [
      `The read-only copy is open, at position ${abridged(copy.position) || "0"}.`,
      copy.omitted && `Left out: ${abridged(copy.omitted)}.`,
      shortfall,
    ]
      .filter(Boolean)
      .join(" ");
    return serveUntilIdle(server, input, context.signal, (listening) => context.report({ message, listening }));
  });
}
