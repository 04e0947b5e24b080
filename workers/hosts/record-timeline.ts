import { withServerTimeline } from "../../shared/database/lineage.ts";
import type { KubeObject } from "../../shared/kube/kube-client.ts";
import { OPERATION } from "../../shared/resources/annotations.ts";
import type { Run } from "../runtime/run.ts";
import type { MembersView } from "./host.ts";

/** Runs before the status write, so a cluster is never ready on an unrecorded timeline. A restore records its own. */
export async function recordTimeline<T extends KubeObject>(run: Run<T>, { timeline }: MembersView): Promise<void> {
  if (!timeline || run.object.metadata.annotations?.[OPERATION]) return;
  const annotations = withServerTimeline(run.object, timeline, new Date());
  if (Object.keys(annotations).length > 0) await run.patchMetadata({ annotations });
}
