import { expect, onTestFinished } from "vitest";
import { Model } from "../../faults/people/model.ts";
import { describeSequence, planSequence } from "../../faults/people/sequence.ts";
import { SimulatedScene } from "./simulated-scene.ts";

/** Plays the campaign's sequences against the pure planner and retention. */
export async function playModel(count: number) {
  // Many plans are refused, and their stack traces would take most of the time.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  onTestFinished(() => {
    Error.stackTraceLimit = stackTraceLimit;
  });
  const seen = new Map<string, number>();
  const broken: string[] = [];
  for (let number = 1; number <= count; number++) {
    const sequence = planSequence(1, number, "mysql");
    const model = new Model(new SimulatedScene(number % 2 === 0));
    await model
      .play(sequence)
      .catch((error) => broken.push(`${number}, ${describeSequence(sequence)}. ${error.message}`));
    for (const [what, times] of model.tally) seen.set(what, (seen.get(what) ?? 0) + times);
  }
  expect({ count: broken.length, first: broken.slice(0, 12) }).toEqual({ count: 0, first: [] });
  // A planner that refused everything, or a model that asked nothing, would pass the above.
  for (const what of ["restores", "copies compared", "refusals", "alarms"])
    expect(seen.get(what), what).toBeGreaterThan(count / 2);
}
