import { setTimeout as sleep } from "node:timers/promises";
import { listEvents } from "../../../shared/api/operation-events.ts";
import { hasEnded, newestFirst, operationDetail, operationView } from "../../../shared/api/operation-view.ts";
import type { EventView, OperationDetail, TaskLog } from "../../../shared/api/views.ts";
import { messageOf, Refusal } from "../../../shared/errors.ts";
import { isForbidden, type KubeObject } from "../../../shared/kube/kube-client.ts";
import { OPERATION_KINDS } from "../../../shared/resources/operations/operation-kinds.ts";
import { readSettings } from "../../../shared/settings.ts";
import { chooseTaskLogs } from "../../connect/choose-task-logs.ts";
import { badUsage, EXIT, type ExitCode } from "../program/exit-codes.ts";
import { type KubeOptions, listAll, openSession, type Session } from "../session.ts";
import { print, remark, show } from "../terminal/output.ts";
import { columns, showSeconds, showTime } from "../terminal/text.ts";
import { POLL_MS, reread } from "./run-operation.ts";

export async function logs(name: string, options: KubeOptions & { follow?: boolean; tail: number }): Promise<ExitCode> {
  const session = openSession(options);
  let object = await findOperation(session, name);
  // Outside the embedded stack nothing names the platform, and tasks are pods.
  const readTasks = chooseTaskLogs(
    readSettings({ ...process.env, REFLOAT_PLATFORM: process.env.REFLOAT_PLATFORM || "kubernetes" }),
    session.kube,
  );
  const denied = new Set<string>();
  const unlessDenied = (error: unknown): never[] => {
    if (!isForbidden(error)) throw error;
    if (!denied.has(error.message)) remark(`Left out: ${messageOf(error)}`);
    denied.add(error.message);
    return [];
  };
  if (!options.output) print(`${object.kind} ${object.metadata.name}: ${operationView(object).summary}`);
  for (let shown = new Set<string>(); ; object = await reread(session, object)) {
    const operation = operationDetail(object);
    const events = await listEvents(session.kube, object).catch(unlessDenied);
    const tasks = await readTasks(object, options.tail).catch(unlessDenied);
    const lines = linesOf(events, tasks);
    if (!options.output) print(...lines.filter((line) => !shown.has(line)));
    shown = new Set(lines);
    if (!options.follow || hasEnded(operation)) {
      await show({ operation, events, tasks }, options, () => print(...closingLines(operation)));
      return options.follow && operation.phase === "Failed" ? EXIT.failed : EXIT.ok;
    }
    await sleep(2 * POLL_MS);
  }
}

/** Finds an operation by its name, by KIND/NAME, or as the newest of a database. */
async function findOperation(session: Session, text: string): Promise<KubeObject> {
  const [name, kind] = text.split("/").reverse();
  const all = (await listAll(session, OPERATION_KINDS))
    .map((object) => ({ object, view: operationView(object) }))
    .filter(
      ({ view }) => !kind || [view.kind.toLowerCase(), view.type].includes(kind.toLowerCase().replace(/\..*/, "")),
    )
    .sort((a, b) => newestFirst(a.view, b.view));
  const named = all.filter(({ view }) => view.name === name);
  if (new Set(named.map(({ view }) => view.type)).size > 1)
    throw badUsage(
      `Several operations have that name. Write one of: ${named.map(({ view }) => `${view.type}/${name}`).join(", ")}.`,
    );
  const found = named[0] ?? all.find(({ view }) => view.database === name);
  if (found) return found.object;
  const mend = `\`${session.command("status", "DATABASE")}\` lists a database's operations.`;
  throw new Refusal(
    "OperationNotFound",
    `Namespace ${session.namespace} has no operation "${text}", and none on a database of that name. ${mend}`,
  );
}

function linesOf(events: EventView[], tasks: TaskLog[]): string[] {
  return [
    ...events.map(({ at, type, reason, message }) => `${showTime(at)}  ${type.padEnd(7)}  ${reason}: ${message}`),
    ...tasks.flatMap(({ task, lines }) => lines.map((line) => `[${task}] ${line}`)),
  ];
}

function closingLines({ steps, state, message }: OperationDetail): string[] {
  const rows = steps.map(({ title, state, seconds }) => [
    title,
    state,
    seconds === undefined ? "" : showSeconds(seconds),
  ]);
  return [
    ...(rows.length > 0 ? ["", ...columns([["STEP", "STATE", "TOOK"], ...rows])] : []),
    "",
    `${state}: ${message}`,
  ];
}
