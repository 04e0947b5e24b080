import { messageOf } from "../../../shared/errors.ts";
import type { Figure } from "../../bench/figures.ts";
import { ENGINES } from "../engines/all.ts";
import type { Rig } from "../rig/rig.ts";
import { Model } from "./model.ts";
import { openRealScene } from "./real-scene.ts";
import { describeSequence, type Sequence } from "./sequence.ts";

export interface Played {
  sequence: Sequence;
  broken?: string;
  tally: Map<string, number>;
}

/** Plays sequences on real servers, in lanes, so that their waits overlap. */
export async function playSequences(
  rig: Rig,
  sequences: Sequence[],
  lanes: number,
  isEnough: (played: Played[]) => boolean,
) {
  const played: Played[] = [];
  const waiting = sequences.values();
  async function lane() {
    for (const sequence of waiting) {
      const startedAt = Date.now();
      const scene = await openRealScene(rig, `people-${sequence.number}`, ENGINES[sequence.engine]);
      const model = new Model(scene);
      const broken = await model.play(sequence).then(() => undefined, messageOf);
      played.push({ sequence, broken, tally: model.tally });
      const seconds = ((Date.now() - startedAt) / 1000).toFixed(0).padStart(3);
      console.log(
        `${String(sequence.number).padStart(4)} ${broken ? "BROKEN" : "ok    "} ${seconds} s  ${describeSequence(sequence)}`,
      );
      if (broken)
        console.log(
          `       ${broken}\n       Again: --engine ${sequence.engine} --seed ${sequence.seed} --sequence ${sequence.number}`,
        );
      await scene.close();
      if (isEnough(played)) return;
    }
  }
  await Promise.all(Array.from({ length: lanes }, lane));
  return played;
}

export function peopleFigures(played: Played[]): Figure[] {
  const reported = (name: string, value: number, unit: string) => ({ name, value, unit, target: null, met: null });
  const broken = played.filter((one) => one.broken).length;
  const sum = (what: string) => played.reduce((total, { tally }) => total + (tally.get(what) ?? 0), 0);
  return [
    reported("Sequences of people's actions", played.length, "sequences"),
    { name: "Broken: by people's actions", value: broken, unit: "sequences", target: 0, met: broken === 0 },
    ...["restores", "copies compared", "copies from a mirror", "refusals", "alarms", "mishaps"].map((what) =>
      reported(`In those: ${what}`, sum(what), what),
    ),
  ];
}
