import { writeFileSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { Command, InvalidArgumentError, Option } from "commander";
import { currentBuild } from "../../infra/bootstrap/build.mjs";
import { AGENT_ENV } from "../../workers/agent/protocol/protocol.ts";
import type { Figure } from "../bench/figures.ts";
import { programs } from "../support/programs.ts";
import { smallMysqlBin } from "../support/small-mysql.ts";
import { runCampaign } from "./campaign.ts";
import { cpuSeconds } from "./cpu-time.ts";
import { unprivilegedPostgresBin } from "./engines/postgres.ts";
import { buildMutant, MUTANTS, type Mutant, PEOPLE_MUTANTS, type PeopleMutant } from "./mutants.ts";
import { type Played, peopleFigures, playSequences } from "./people/play.ts";
import { describeSequence, planSequence, type Sequence, shortSequences } from "./people/sequence.ts";
import { describePlan, type Plan, planRound, shortRun } from "./plan.ts";
import { figuresOf, printFigures, printRound } from "./report.ts";
import { startRig } from "./rig/rig.ts";
import type { Round } from "./round.ts";

/** A fault may miss, so a mutant gets a few rounds. */
const MUTANT_ROUNDS = 4;
const MUTANT_SEARCH = 100_000;

const [folder = "", ...args] = process.argv.slice(2);
const options = new Command("npm run test:faults --")
  .option("--seed <number>", "chooses what each round does", whole(0), 1)
  .option("--from <number>", "the first round of a stretch; 1 by default", whole(1))
  .option("--rounds <count>", "the length of a stretch; without it, a few rounds that have every fault", whole(1))
  .addOption(new Option("--round <numbers...>", "only these rounds").argParser(wholes).conflicts(["from", "rounds"]))
  .option("--sequences <count>", "a stretch of sequences of people's actions, in place of rounds", whole(1))
  .addOption(
    new Option("--sequence <numbers...>", "only these sequences").argParser(wholes).conflicts(["from", "sequences"]),
  )
  .addOption(new Option("--engine <name>", "only this engine; both by default").choices(["mysql", "postgres"]))
  .option("--minutes <count>", "wind up after so long, and say which round is next", whole(1))
  .option("--lanes <count>", "databases for each storage", whole(1), 2)
  .addOption(
    new Option("--mutants [names...]", "show that builds without a safeguard fail").choices(
      [...MUTANTS, ...PEOPLE_MUTANTS].map(({ name }) => name),
    ),
  )
  .option("--bundles <folder>", "try what `npm run bundle` made of other sources, such as a release's")
  .option("--list", "print what the rounds would do, and run none")
  .option("--json <file>", "save the figures")
  .parse(args, { from: "user" })
  .opts();

const mysqlBin = await smallMysqlBin(join(folder, "mysql"));
Object.assign(process.env, {
  PATH: [mysqlBin, programs.toolsBin, process.env.PATH].join(delimiter),
  [AGENT_ENV.postgresBin]: await unprivilegedPostgresBin(join(folder, "postgres")),
  TMPDIR: folder,
  NODE_COMPILE_CACHE: join(folder, "compiled"),
  AWS_EC2_METADATA_DISABLED: "true",
});

const [plans, sequences] = [chosenPlans(), chosenSequences()];
if (options.list) {
  for (const one of sequences) console.log(`${String(one.number).padStart(4)}  ${describeSequence(one)}`);
  for (const plan of plans) console.log(`${String(plan.round).padStart(4)}  ${describePlan(plan)}`);
} else {
  const { figures, passed } = options.mutants ? await tryMutants() : await tryProduct();
  if (options.json) writeFileSync(given(options.json), `${JSON.stringify(figures, null, 2)}\n`);
  process.exit(passed ? 0 : 1);
}

function chosenPlans(): Plan[] {
  const { seed, round, from, rounds } = options;
  if (!round && !rounds && (options.sequence || options.sequences)) return [];
  if (!round && !from && !rounds) return shortRun(seed, options.engine);
  const numbers: number[] = round ?? Array.from({ length: rounds ?? 1 }, (_, index) => (from ?? 1) + index);
  return numbers.map((number) => planRound(seed, number, options.engine));
}

function chosenSequences(): Sequence[] {
  const { seed, sequence, sequences: count, from = 1 } = options;
  if (!sequence && !count)
    return options.round || options.rounds || options.from ? [] : shortSequences(seed, options.engine);
  const numbers: number[] = sequence ?? Array.from({ length: count }, (_, index) => from + index);
  return numbers.map((number) => planSequence(seed, number, options.engine));
}

async function tryProduct() {
  const endAt = Date.now() + (options.minutes ?? Number.POSITIVE_INFINITY) * 60_000;
  const isTimeUp = () => Date.now() > endAt;
  const build = options.bundles ? given(options.bundles) : await currentBuild();
  const rounds = plans.length > 0 ? await play("product", build, plans, options.lanes, isTimeUp) : [];
  const ofRounds = plans.length > 0 ? figuresOf(rounds, cpuSeconds()) : [];
  const played = sequences.length > 0 ? await playPeople("people", build, sequences, isTimeUp) : [];
  const figures = [...ofRounds, ...(sequences.length > 0 ? peopleFigures(played) : [])];
  printFigures(figures);
  const broken = [
    ...rounds.filter((round) => round.broken.length > 0).map(({ plan }) => `round ${plan.round}`),
    ...played.filter((one) => one.broken).map(({ sequence }) => `sequence ${sequence.number}`),
  ];
  const verdict = broken.length > 0 ? `BROKEN in ${broken.join(", ")}` : "no promise was broken";
  console.log(`\nSeed ${options.seed}, ${rounds.length} rounds and ${played.length} sequences: ${verdict}.`);
  const next = plans[rounds.length]?.round ?? sequences[played.length]?.number;
  if (next) console.log(`Time is up. Go on with --from ${next}`);
  return { figures, passed: broken.length === 0 };
}

async function playPeople(name: string, build: string, chosen: Sequence[], isEnough: (played: Played[]) => boolean) {
  const rig = await startRig(join(folder, name), build, { ...programs, mysqlBin }, { faults: false });
  const played = await playSequences(rig, chosen, 2 * options.lanes, isEnough);
  await rig.stop();
  return played;
}

async function tryMutants() {
  const figures: Figure[] = [];
  const isAsked = ({ name }: { name: string }) => options.mutants === true || options.mutants.includes(name);
  for (const mutant of [...MUTANTS, ...PEOPLE_MUTANTS].filter(isAsked)) {
    console.log(`\nWithout ${mutant.name}:`);
    const build = await buildMutant(mutant, join(folder, `${mutant.name}-sources`));
    const met = await ("actions" in mutant ? sequenceCatches(mutant, build) : roundsCatch(mutant, build));
    console.log(met ? `The campaign fails without ${mutant.name}, as it should.` : `NOT CAUGHT: ${mutant.name}.`);
    figures.push({ name: `Caught: without ${mutant.name}`, value: Number(met), unit: "builds", target: 1, met });
  }
  return { figures, passed: figures.every(({ met }) => met) };
}

async function roundsCatch(mutant: Mutant, build: string) {
  const isCaught = (rounds: Round[]) => rounds.some(({ broken }) => broken.some(({ how }) => mutant.finding.test(how)));
  return isCaught(await play(mutant.name, build, roundsThatTry(mutant), 1, isCaught));
}

/** The first ordinary sequence of the seed that begins with these actions. */
async function sequenceCatches({ name, actions, finding }: PeopleMutant, build: string) {
  for (let number = 1; number < MUTANT_SEARCH; number++) {
    const sequence = planSequence(options.seed, number, "mysql");
    const begins = actions.every((action, at) => sequence.actions[at]?.name === action);
    if (!sequence.archiving || !begins) continue;
    const [played] = await playPeople(name, build, [sequence], () => true);
    return finding.test(played?.broken ?? "");
  }
  return false;
}

/** Ordinary rounds of the seed, so that `--round` plays the same ones on the product. On one storage, they take turns. */
function roundsThatTry(mutant: Mutant) {
  const found: Plan[] = [];
  for (let round = 1; found.length < MUTANT_ROUNDS && round < MUTANT_SEARCH; round++) {
    const plan = planRound(options.seed, round, "mysql");
    if (mutant.isTriedBy(plan) && plan.storage === (found[0] ?? plan).storage) found.push(plan);
  }
  return found;
}

async function play(name: string, build: string, plans: Plan[], lanes: number, isEnough: (rounds: Round[]) => boolean) {
  const rig = await startRig(join(folder, name), build, { ...programs, mysqlBin });
  const rounds: Round[] = [];
  await runCampaign(rig, plans, {
    lanes,
    isTimeUp: () => isEnough(rounds),
    onRound(round, seconds) {
      rounds.push(round);
      printRound(round, seconds);
    },
  });
  await rig.stop();
  return rounds;
}

/** A path as the user meant it, since npm runs its scripts in the package's folder. */
function given(path: string) {
  return resolve(process.env.INIT_CWD ?? ".", path);
}

function whole(least: number) {
  return (text: string) => {
    if (/^\d{1,9}$/.test(text) && Number(text) >= least) return Number(text);
    throw new InvalidArgumentError(`Give a whole number, ${least} or more.`);
  };
}

function wholes(text: string, earlier: number[] = []) {
  return [...earlier, whole(1)(text)];
}
