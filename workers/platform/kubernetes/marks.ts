import type { Wake } from "../../../shared/queue/work-key.ts";
import { QUEUE_LABEL, WAKE } from "../../../shared/resources/annotations.ts";

export function selectorOf(labels: Record<string, string>): string {
  return Object.entries(labels)
    .map(([name, value]) => `${name}=${value}`)
    .join(",");
}

export interface Marks {
  labels: Record<string, string>;
  annotations: Record<string, string>;
}

/** The user's labels and annotations, then ours, then those that make an object's events wake its owner. */
export function marksOf(wake: Wake, ours: Partial<Marks>, users: Partial<Marks> = {}): Marks {
  return {
    labels: { ...users.labels, ...ours.labels, [QUEUE_LABEL]: wake.queue },
    annotations: { ...users.annotations, ...ours.annotations, [WAKE]: `${wake.key.kind}/${wake.key.name}` },
  };
}
