import { z } from "zod";
import { kubeTime } from "../../../shared/format.ts";
import type { KubeObject } from "../../../shared/kube/kube-client.ts";
import { readAnnotation } from "../../../shared/kube/read-annotation.ts";
import { TICKS } from "../../../shared/resources/annotations.ts";
import type { Entry } from "./entries.ts";

const markSchema = z.object({
  schedule: z.string(),
  /** No tick at or before this is due any more. */
  until: z.iso.datetime(),
  lastRun: z.iso.datetime().optional(),
  /** Why the API server turned the due tick's object away. */
  fault: z.string().optional(),
});

/** The uid makes a copied manifest start afresh. */
const ledgerSchema = z.object({ uid: z.string(), marks: z.record(z.string(), markSchema) });

/** How far one schedule has run. */
export type Mark = z.infer<typeof markSchema>;

const TRUSTED_AHEAD_MS = 86_400_000;

/** A time further ahead was written under a wrong clock, and must not stop backups until it comes. */
export function isPlausible(time: number, now: number): boolean {
  return time <= now + TRUSTED_AHEAD_MS;
}

/** The schedule's mark. A new or changed schedule starts now, or at its owner's creation if that was never edited. */
export function markOf({ owner, field, text }: Entry, now: number): Mark {
  const { uid, generation, creationTimestamp } = owner.metadata;
  const ledger = readAnnotation(owner, TICKS, ledgerSchema);
  const known = ledger?.uid === uid ? ledger.marks[field] : undefined;
  if (known?.schedule === text && isPlausible(Date.parse(known.until), now)) return known;
  const until = generation === 1 && !known ? creationTimestamp : kubeTime(new Date(now));
  return { schedule: text, until, lastRun: known?.schedule === text ? undefined : known?.lastRun };
}

/** The annotation for these marks. An object without schedules has none. */
export function ledgerText(owner: KubeObject, marks: readonly (readonly [Entry, Mark])[]): string | undefined {
  const own = marks
    .filter(([entry]) => entry.owner === owner)
    .map(([{ field }, mark]) => [field, markSchema.parse(mark)]);
  return own.length > 0 ? JSON.stringify({ uid: owner.metadata.uid, marks: Object.fromEntries(own) }) : undefined;
}
