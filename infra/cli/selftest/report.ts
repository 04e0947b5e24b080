import manifest from "../../../package.json" with { type: "json" };
import type { Check } from "../doctor/check.ts";
import { columns, showSeconds } from "../terminal/text.ts";
import type { Copy } from "./copy.ts";
import { isBucket } from "./copy-spec.ts";
import type { Excerpt } from "./evidence.ts";
import type { Plan } from "./plan.ts";
import { optionNames } from "./small-configuration.ts";

export interface Step extends Check {
  seconds: number;
}

export interface Report {
  result: "passed" | "failed" | "interrupted";
  /** Names and versions only: a setting's value may be a secret. */
  facts: Record<string, string | undefined>;
  steps: Step[];
  evidence: Excerpt[];
}

const TITLES: Record<string, string> = {
  refloat: "Refloat",
  refloatImage: "Refloat's image",
  platform: "Platform",
  image: "Image",
  server: "Server",
  storages: "Storages",
  options: "Server options",
  leftOut: "Left out",
};

export function factsOf({ plan, version, agent }: Copy): Report["facts"] {
  const { spec, refuge, onKubernetes, configuration } = plan;
  const storages = Object.entries(spec.backup?.storages ?? {}).map(
    ([name, block]) => `${name} (${isBucket(block) ? (block.s3 ? "s3" : "azure") : "filesystem"})`,
  );
  return {
    refloat: manifest.version,
    refloatImage: agent?.name,
    platform: onKubernetes ? `kubernetes${refuge ? ", beside Percona's operator" : ""}` : "local",
    image: onKubernetes ? spec.pxc?.image : "Not tried: the local platform runs the programs in REFLOAT_MYSQL_BIN.",
    server: version,
    storages: storages.join(", "),
    options: optionNames(configuration.text).join(", ") || undefined,
    leftOut: leftOutOf(plan) || undefined,
  };
}

export function leftOutOf({ leftOut, configuration }: Plan): string {
  return [...leftOut.map((field) => `spec.${field}`), ...configuration.dropped].join(", ");
}

/** The report as text for people. */
export function reportLines({ result, facts, steps, evidence }: Report): string[] {
  const known = Object.entries(facts).flatMap(([name, value]) => (value ? [[`${TITLES[name]}:`, value]] : []));
  const rows = steps.map((step) => [
    step.result === "failed" ? "FAILED" : step.result,
    step.name,
    showSeconds(step.seconds),
    step.message,
  ]);
  return [
    `Selftest ${result}.`,
    "",
    ...columns(known),
    "",
    ...columns([["RESULT", "STEP", "TOOK", "FINDING"], ...rows]),
    ...evidence.flatMap(({ source, lines }) => ["", `${source}:`, ...lines.map((line) => `  ${line}`)]),
  ];
}
