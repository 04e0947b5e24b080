import type { KubeClient, KubeObject } from "../kube/kube-client.ts";
import { eventKind } from "../resources/core.ts";
import type { EventView } from "./views.ts";

/** One object's Events, the oldest first. */
export async function listEvents(kube: KubeClient, { metadata }: KubeObject): Promise<EventView[]> {
  const fieldSelector = `involvedObject.uid=${metadata.uid}`;
  const events = await kube.list(eventKind, { namespace: metadata.namespace, fieldSelector });
  // Times have whole seconds. Within one, the order of writing is that of the resource versions.
  const written = (event: KubeObject): number => Number(event.metadata.resourceVersion);
  const ordered = events.sort((a, b) => written(a) - written(b));
  return ordered.map(({ lastTimestamp, metadata, type, reason, message }) => {
    return { at: lastTimestamp ?? metadata.creationTimestamp, type, reason, message };
  });
}
