import { messageOf } from "../../../shared/errors.ts";
import { eventKind } from "../../../shared/resources/core.ts";
import { podKind } from "../../../shared/resources/workloads.ts";
import type { Copy } from "./copy.ts";
import { PRIVATE_REFLOAT } from "./private-refloat.ts";

export interface Excerpt {
  source: string;
  lines: string[];
}

const MOST_LINES = 30;

/** The copy's warnings and the ends of its pods' logs, which go when it is removed. It never throws. */
export async function gatherEvidence({ plan: { id }, services: { kube } }: Copy): Promise<Excerpt[]> {
  const { namespace } = id;
  const isOwn = (name = ""): boolean => name.includes(id.name) || name === PRIVATE_REFLOAT;
  const excerpts: Excerpt[] = [];
  try {
    const events = await kube.list(eventKind, { namespace, fieldSelector: "type=Warning" });
    const lines = events
      .filter(({ involvedObject }) => isOwn(involvedObject.name))
      .sort((a, b) => Number(a.metadata.resourceVersion) - Number(b.metadata.resourceVersion))
      .map(({ involvedObject: { kind, name }, reason, message }) => `${kind} ${name}: ${reason}: ${message}`);
    excerpts.push({ source: "Warning Events", lines: [...new Set(lines)].slice(-MOST_LINES) });
    for (const { metadata, status } of await kube.list(podKind, { namespace })) {
      if (!isOwn(metadata.name)) continue;
      for (const { name: container, state, restartCount } of status?.containerStatuses ?? []) {
        // A container that has just been started again has nothing to tell yet.
        const previous = restartCount > 0 && !state?.terminated;
        const log = await kube.podLog(metadata, { container, tailLines: MOST_LINES, previous });
        excerpts.push({
          source: `Log of ${metadata.name}/${container}`,
          lines: log?.split("\n").filter(Boolean) ?? [],
        });
      }
    }
  } catch (error) {
    excerpts.push({ source: "Not read", lines: [messageOf(error)] });
  }
  return excerpts.filter(({ lines }) => lines.length > 0);
}
