import { z } from "zod";
import { readAnnotation } from "../../../../shared/kube/read-annotation.ts";
import { type ResourceBinding, targetsOf, type Work } from "../../../../shared/resources/fleet/resource-binding.ts";
import { isDatabase } from "../kinds.ts";
import { memberOf } from "../names.ts";
import { lastReport } from "../status/aggregate.ts";
import { manifestOf } from "../works/manifest.ts";

/** On a database's binding, or on its template: "true" seeds each new target from the shared bucket. */
export const SEED = "refloat.dev/seed";
/** On the new member's Work: how far its seeding has come, as JSON. */
export const SEEDING = "refloat.dev/seeding";
/** On the old member's Work: `stopping` while Refloat has it paused, and `moved` once another has its data. */
export const MOVE = "refloat.dev/move";

/** On a database's binding: the old member whose unarchived commits may stay behind. */
export const ACCEPT_LOSS = "refloat.dev/accept-loss";

const seedingSchema = z.object({
  /** The member whose data the new member gets, and the database's uid there. */
  from: z.string(),
  uid: z.string(),
  /** The newest restore, and where the archive ended just before that was asked for. */
  restore: z.object({ name: z.string(), round: z.number(), mark: z.string() }).optional(),
  /** The old member is to be paused. */
  stopping: z.boolean().optional(),
  /** What its archive's head will say once all that its volumes hold is archived. It is new for each stop. */
  drain: z.string().optional(),
  /** What the member was seeded with, once seeding has ended. */
  done: z.string().optional(),
});

export type Seeding = z.infer<typeof seedingSchema>;

type Annotated = { metadata: { annotations?: Record<string, string> } } | undefined;

export function asksForSeeding(...objects: Annotated[]): boolean {
  return objects.some((object) => object?.metadata.annotations?.[SEED] === "true");
}

export function seedingOf(work: Work): Seeding | undefined {
  return readAnnotation(work, SEEDING, seedingSchema);
}

/** Whether a Work's database runs, but does not have the data yet. */
export function isUnseeded(work: Work): boolean {
  return work.metadata.annotations?.[SEEDING] !== undefined && !seedingOf(work)?.done;
}

export function hasMoved(work: Work): boolean {
  return work.metadata.annotations?.[MOVE] === "moved";
}

export function holdsData(work: Work): boolean {
  return lastReport(work) !== undefined && !isUnseeded(work) && !hasMoved(work);
}

/** The seedings under way in these targets. */
export function seedingsIn(works: readonly Work[], targets: readonly string[]): (Seeding & { member: string })[] {
  return works.flatMap((work) => {
    const seeding = seedingOf(work);
    const member = memberOf(work);
    return seeding && !seeding.done && targets.includes(member) ? [{ ...seeding, member }] : [];
  });
}

/** Chooses the member to seed from: one that is leaving first, and one that no other target is taking over yet. */
export function chooseSource(works: readonly Work[], targets: readonly string[]): Work | undefined {
  const taken = seedingsIn(works, targets).map(({ from }) => from);
  const rank = (work: Work): number => {
    const place = targets.indexOf(memberOf(work));
    return place >= 0 ? 2 + place : Number(taken.includes(memberOf(work)));
  };
  return works.filter(holdsData).sort((a, b) => rank(a) - rank(b))[0];
}

/** Whether a Work that would be an orphan must stay: a restore under way, or a database that has not moved yet. */
export function isNeededForSeeding(
  work: Work,
  binding: ResourceBinding,
  ofTemplate: readonly Work[],
  template: Annotated,
): boolean {
  const manifest = manifestOf(work);
  if (!manifest) return false;
  const targets = targetsOf(binding).map(({ name }) => name);
  const seedings = seedingsIn(ofTemplate, targets);
  const member = memberOf(work);
  if (!isDatabase(manifest))
    return seedings.some((seeding) => seeding.member === member && seeding.restore?.name === manifest.metadata.name);
  if (seedings.some(({ from }) => from === member)) return true;
  const isPlaced = (target: string): boolean => ofTemplate.some((one) => memberOf(one) === target && !hasMoved(one));
  const hasNowhereToGo = targets.length === 0 || !targets.every(isPlaced);
  return asksForSeeding(binding, template ?? manifest) && holdsData(work) && hasNowhereToGo;
}
