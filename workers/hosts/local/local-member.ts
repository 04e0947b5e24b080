import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf, Refusal } from "../../../shared/errors.ts";
import type { KubeObject, Metadata } from "../../../shared/kube/kube-client.ts";
import { lastLines } from "../../../shared/process/run-program.ts";
import type { QueueName } from "../../../shared/queue/work-key.ts";
import { OPERATION } from "../../../shared/resources/annotations.ts";
import { type ProcessSpec, SUPERVISOR_LOST } from "../../platform/local/process-folder.ts";
import type { Inspection } from "../../platform/local/processes.ts";
import type { Member } from "../host.ts";

/** How long a server may take to answer before it counts as not ready. */
export const PROBE_TIMEOUT_MS = 5000;
/** A clean stop may have many pages to write. */
const SERVER_GRACE_MS = 120_000;

const LONGEST_PROBLEM = 1500;

export type Health = Pick<Member, "ready" | "crashes" | "problem"> & { version?: string };

/** `ask` queries the server and returns its version. */
export async function memberHealth(server: Inspection | undefined, ask: () => Promise<string>): Promise<Health> {
  const down = (problem: string, crashes = 0): Health => ({ ready: false, crashes, problem });
  if (!server || server.phase === "ended" || (server.phase === "lost" && server.stopAsked))
    return down("The server has not been started yet.");
  if (server.phase === "stopping") return down("The server is stopping.");
  if (server.phase === "lost") return down(`The server ${SUPERVISOR_LOST}.`, server.crashes + 1);

  const { spec, crashes, lastExit } = server;
  const lastCrash =
    lastExit && crashes > 0 ? `${lastExit.how} (crash ${crashes}). ${errorLines(lastExit.output)}`.trim() : undefined;
  if (spec.builds)
    return down(
      lastCrash ? `Initialising the data folder ${lastCrash}` : "The data folder is being initialised.",
      crashes,
    );
  const starting = down(lastCrash ? `The server ${lastCrash}` : "The server is starting.", crashes);
  if (!server.child) return starting;
  try {
    return { ready: true, crashes, version: await ask() };
  } catch (error) {
    return server.announcedReady ? down(`The server does not answer: ${messageOf(error)}`, crashes) : starting;
  }
}

/** The lines of a server's log that say why it ended. */
function errorLines(output: string): string {
  const errors = output
    .split("\n")
    .filter((line) => /\[ERROR\]|\b(FATAL|PANIC|DETAIL|error):/.test(line) && !line.endsWith("Aborting"));
  const chosen = errors.length > 0 ? errors.slice(-6).join("\n") : lastLines(output, 3);
  return lastLines(chosen.replace(/^\d{4}-\S+( \S+ \S+ \[\d+\]| \d+) /gm, ""), 6).slice(0, LONGEST_PROBLEM);
}

export function noteInitialised(volume: string): void {
  if (!existsSync(join(volume, "initialised"))) writeFileSync(join(volume, "initialised"), "");
}

/** While an operation moves a volume's data about, an empty database in its place would pass for the real one. */
export function refusalToInitialise(volume: string, { annotations }: Metadata): Refusal | undefined {
  const operation = annotations?.[OPERATION];
  if (!operation || !existsSync(join(volume, "initialised"))) return undefined;
  return new Refusal(
    "DataMissing",
    `The data in ${volume} is gone while ${operation} is under way, so no empty database is made there. Let the operation end; to start afresh, remove the annotation ${OPERATION}.`,
  );
}

type SharedSpec = Pick<ProcessSpec, "cwd" | "graceMs" | "wake">;

/** Makes the volume's work folder, and returns what the specs that initialise it and serve from it share. */
export function prepareVolume(volume: string, queue: QueueName, { kind, metadata }: KubeObject): SharedSpec {
  const { namespace, name } = metadata;
  mkdirSync(join(volume, "work"), { recursive: true, mode: 0o700 });
  return { cwd: volume, graceMs: SERVER_GRACE_MS, wake: { queue, key: { kind, namespace, name } } };
}
