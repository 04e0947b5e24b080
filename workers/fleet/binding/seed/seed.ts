import { messageOf, Refusal } from "../../../../shared/errors.ts";
import { isConflict } from "../../../../shared/kube/kube-client.ts";
import { DRAIN } from "../../../../shared/resources/annotations.ts";
import { SEEDED, targetsOf } from "../../../../shared/resources/fleet/resource-binding.ts";
import { memberOf } from "../names.ts";
import type { Pacing } from "../order/pacing.ts";
import type { Stated } from "../status/aggregate.ts";
import { manifestOf } from "../works/manifest.ts";
import type { Works } from "../works/works.ts";
import { beginSeeding, goOnSeeding, noteSeeding, paused, type SeedContext, type Waiting } from "./seed-member.ts";
import { asksForSeeding, chooseSource, hasMoved, MOVE, seedingOf, seedingsIn } from "./seeding.ts";

const RETRY_MS = 5000;

/** Gives a database's new targets the data of a member that has it. A seeding that has begun runs to its end. */
export async function seedTargets(context: SeedContext, notNow: ReadonlyMap<string, string>): Promise<Pacing> {
  const { run, works } = context;
  const held = new Map<string, string>();
  const targets = targetsOf(run.object).map(({ name }) => name);
  const waits: (Waiting & { reason?: string })[] = [];
  for (const member of targets.filter((name) => !notNow.has(name) || works.inMember(name))) {
    const waiting = await seedOne(context, member, targets).catch(async (error) => {
      if (isConflict(error)) throw error;
      if (!(error instanceof Refusal))
        return { message: `Retrying after a fault: ${messageOf(error)}`, recheckMs: RETRY_MS };
      await letSourceServe(works, member);
      return { reason: error.reason, message: error.message, recheckMs: RETRY_MS };
    });
    if (!waiting) continue;
    waits.push({ ...waiting, message: `${member}: ${waiting.message}` });
    if (!works.inMember(member)) held.set(member, "It waits to be seeded.");
  }
  await pauseSources(works, targets);

  const rechecks = waits.flatMap(({ recheckMs }) => recheckMs ?? []);
  const recheckMs = rechecks.length > 0 ? Math.min(...rechecks) : undefined;
  const condition = conditionOf(works, targets, waits);
  return { held, recheckMs, conditions: condition ? [condition] : [] };
}

async function seedOne(context: SeedContext, member: string, targets: string[]): Promise<Waiting | undefined> {
  const { run, works, manifest } = context;
  const work = works.inMember(member);
  if (work && hasMoved(work)) {
    await works.remove(work);
    return { message: "Its data is from before the database moved away, so it starts anew." };
  }
  if (work) {
    const seeding = seedingOf(work);
    return seeding && !seeding.done ? goOnSeeding(context, work, seeding) : undefined;
  }
  const source = asksForSeeding(run.object, manifest) && chooseSource(works.ofTemplate, targets);
  return source ? beginSeeding(context, member, source) : undefined;
}

async function letSourceServe(works: Works, member: string): Promise<void> {
  const work = works.inMember(member);
  const seeding = work && seedingOf(work);
  if (seeding) await noteSeeding(works, member, { ...seeding, stopping: undefined, drain: undefined });
}

/** An old member is paused for just as long as some seeding asks for that, or for good once it has moved. */
async function pauseSources(works: Works, targets: string[]): Promise<void> {
  const stopping = seedingsIn(works.ofTemplate, targets).filter((seeding) => seeding.stopping);
  for (const work of works.ofTemplate) {
    const member = memberOf(work);
    const manifest = manifestOf(work);
    if (!manifest) continue;
    const { pause, ...serving } = manifest.spec ?? {};
    const { [DRAIN]: asked, ...annotations } = manifest.metadata.annotations ?? {};
    const stop = targets.includes(member) ? undefined : stopping.find(({ from }) => from === member);
    if (stop) {
      const metadata = {
        ...manifest.metadata,
        annotations: { ...annotations, ...(stop.drain && { [DRAIN]: stop.drain }) },
      };
      // A database that its user had paused stays so if the move is given up.
      if (!pause || asked !== stop.drain)
        await works.write(member, paused({ ...manifest, metadata }), pause ? {} : { [MOVE]: "stopping" });
    } else if (work.metadata.annotations?.[MOVE] === "stopping") {
      await works.write(
        member,
        { ...manifest, metadata: { ...manifest.metadata, annotations }, spec: serving },
        { [MOVE]: null },
      );
    }
  }
}

function conditionOf(works: Works, targets: string[], waits: (Waiting & { reason?: string })[]): Stated | undefined {
  if (waits.length > 0) {
    const reason = waits.find((waiting) => waiting.reason)?.reason;
    const message = waits.map((waiting) => waiting.message).join(" ");
    return { type: SEEDED, status: reason ? "False" : "Unknown", reason: reason ?? "Seeding", message };
  }
  const done = targets.flatMap((member) => {
    const work = works.inMember(member);
    return (work && seedingOf(work)?.done) ?? [];
  });
  return done.length > 0 ? { type: SEEDED, status: "True", reason: "Seeded", message: done.join(" ") } : undefined;
}
