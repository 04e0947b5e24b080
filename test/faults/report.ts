import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DIST } from "../../infra/bootstrap/checkout.mjs";
import { processFolders } from "../../workers/platform/local/layout.ts";
import { readIfPresent } from "../../workers/platform/local/process-folder.ts";
import type { Figure } from "../bench/figures.ts";
import { EVERY_FAULT } from "./kinds/all.ts";
import { describePlan } from "./plan.ts";
import { PROMISES, type Round } from "./round.ts";
import { STEPS } from "./underway.ts";

export function printRound(round: Round, seconds: number) {
  const { plan, broken, struck, endings } = round;
  const missed = plan.faults.filter(({ kind }) => !struck.has(kind)).map(({ kind }) => kind.name);
  const ends = endings.at(-1)?.state === "Failed" ? "; it failed" : "";
  const verdict = broken.length > 0 ? "BROKEN" : "ok";
  const head = `${String(plan.round).padStart(4)} ${verdict.padEnd(6)} ${seconds.toFixed(0).padStart(3)} s`;
  console.log(`${head}  ${describePlan(plan)}${missed.length > 0 ? `; missed: ${missed.join(", ")}` : ""}${ends}`);
  for (const { promise, how } of broken) console.log(`       ${PROMISES[promise]}. ${how}`);
  if (broken.length > 0)
    console.log(
      `       Again: --engine ${plan.engine} --seed ${plan.seed} --round ${plan.round}. See ${saveEvidence(round)}`,
    );
}

/** The logs are on a filesystem that goes with the campaign. */
function saveEvidence({ rig, site, plan, diary }: Round) {
  const since = diary[0]?.slice(0, 24) ?? "";
  const recent = (lines: string[]) => lines.filter((line) => line >= since).join("\n");
  const logOf = (name: string) =>
    recent(
      readIfPresent(join(rig.home.logs, `${name}.log`))
        .split("\n")
        .filter(isAbout(site.namespace)),
    );
  const processes = processFolders(rig.home.root).filter((folder) => folder.includes(`_${site.namespace}_`));
  const sections = [
    [describePlan(plan), diary.join("\n")],
    ["Faults of all lanes on what they share", recent(rig.diary)],
    ...["worker", "spare", "functions"].map((name) => [name, logOf(name)]),
    ...processes.map((folder) => [folder, readIfPresent(join(folder, "log")).slice(-6000)]),
  ];
  const file = join(DIST, "faults", "broken", `${plan.seed}-${plan.round}.log`);
  mkdirSync(join(file, ".."), { recursive: true });
  writeFileSync(file, sections.map(([title, text]) => `--- ${title}\n${text}\n`).join("\n"));
  return file;
}

const isAbout = (namespace: string) => (line: string) =>
  line.includes(`"${namespace}"`) || !line.includes('"namespace"');

export function figuresOf(rounds: Round[], cpuSeconds: number): Figure[] {
  const count = (has: (round: Round) => boolean) => rounds.filter(has).length;
  const reported = (name: string, value: number, unit = "rounds") => ({ name, value, unit, target: null, met: null });
  const promises = Object.entries(PROMISES).map(([key, text]) => {
    const value = count(({ broken }) => broken.some(({ promise }) => promise === key));
    return { name: `Broken: ${text}`, value, unit: "rounds", target: 0, met: value === 0 };
  });
  const faults = EVERY_FAULT.flatMap((kind) => {
    const planned = count(({ plan }) => plan.faults.some((fault) => fault.kind === kind));
    const value = count(({ struck }) => struck.has(kind));
    return [
      reported(`Planned: ${kind.name}`, planned),
      { name: `Struck: ${kind.name}`, value, unit: "rounds", target: 1, met: value >= 1 },
    ];
  });
  return [
    reported("Rounds", rounds.length),
    ...promises,
    ...Object.keys(STEPS).map((name) =>
      reported(
        `Operation: ${name}`,
        count(({ plan }) => plan.operation === name),
      ),
    ),
    reported(
      "Failed for a fault, and said so",
      count(({ endings, broken }) => broken.length === 0 && endings.some(({ state }) => state === "Failed")),
    ),
    reported(
      "Backups and snapshots restored and compared",
      rounds.reduce((sum, { proved }) => sum + proved, 0),
      "copies",
    ),
    reported("CPU seconds a round, of all processes", Math.round((10 * cpuSeconds) / rounds.length) / 10, "s"),
    ...faults,
  ];
}

export function printFigures(figures: Figure[]) {
  const planned = (kind: string) => figures.find(({ name }) => name === `Planned: ${kind}`)?.value;
  if (figures.some(({ name }) => name.startsWith("Struck: ")))
    console.log(`\n${"Fault".padEnd(26)}planned  struck under way`);
  for (const { name, value } of figures.filter(({ name }) => name.startsWith("Struck: "))) {
    const kind = name.replace("Struck: ", "");
    const columns = [kind.padEnd(26), String(planned(kind)).padStart(7), String(value).padStart(8)];
    console.log(columns.join("") + (value === 0 && planned(kind) ? "  NEVER STRUCK" : ""));
  }
  console.log();
  for (const { name, value } of figures.filter(({ name }) => !/^(Planned|Struck): /.test(name)))
    console.log(`${name.padEnd(60)}${String(value).padStart(5)}`);
}
