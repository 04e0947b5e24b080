import { z } from "zod";
import type { KubeObject } from "../../../../shared/kube/kube-client.ts";
import { readAnnotation } from "../../../../shared/kube/read-annotation.ts";

/** On the StatefulSet: what must be known while no member runs. */
export const RECORD = "refloat.dev/galera";

const recordSchema = z.object({
  /** The Galera UUID that was last served. Data of any other is abandoned. */
  history: z.string().optional(),
  /** A restore has run member 0 alone. Until a member serves again, member 0's data decides which history is valid. */
  forked: z.boolean().optional(),
  /** Members below this ordinal may hold transactions that no other has. */
  holders: z.number().int().default(0),
  version: z.string().optional(),
  /** The cluster was stopped on purpose since it last served, so its next start is no recovery. */
  stopped: z.boolean().optional(),
});

export type ClusterRecord = z.infer<typeof recordSchema>;

export function readRecord(statefulSet: KubeObject | undefined): ClusterRecord {
  return (statefulSet && readAnnotation(statefulSet, RECORD, recordSchema)) ?? { holders: 0 };
}

/** The fields come in a fixed order, so that one record is always the same text. */
export function recordText(record: ClusterRecord): string {
  return JSON.stringify(record, Object.keys(recordSchema.shape));
}
