import { setTimeout as sleep } from "node:timers/promises";
import { hasEnded, operationView } from "../../../shared/api/operation-view.ts";
import { approveSwap } from "../../../shared/api/upgrade-approval.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { KubeObject } from "../../../shared/kube/kube-client.ts";
import { kindOf } from "../../../shared/resources/operations/operation-kinds.ts";
import { readProgress } from "../../../shared/resources/operations/progress.ts";
import { UPGRADE_KINDS, type Upgrade } from "../../../shared/resources/operations/upgrade.ts";
import { EXIT, type ExitCode } from "../program/exit-codes.ts";
import { listAll, type Session } from "../session.ts";
import { confirm } from "../terminal/confirm.ts";
import { print, remark } from "../terminal/output.ts";
import { followOperation, type OperationOptions, POLL_MS } from "./run-operation.ts";

/** The database's upgrade that has begun, or else the one that waits to. */
async function findOpenUpgrade(session: Session, database: string): Promise<Upgrade> {
  const open = (await listAll(session, UPGRADE_KINDS)).filter(
    (upgrade) => upgrade.spec?.postgresClusterName === database && !hasEnded(operationView(upgrade)),
  );
  const found = open.find((upgrade) => readProgress(upgrade)?.notes.plan) ?? (open.length === 1 ? open[0] : undefined);
  if (found) return found;
  const names = open.map(({ metadata }) => metadata.name).join(", ");
  throw new Refusal(
    "NoUpgrade",
    `No upgrade of ${database} is under way in namespace ${session.namespace}.${names && ` These have not begun: ${names}.`}`,
  );
}

export async function findHeldUpgrade(session: Session, database: string): Promise<Upgrade> {
  const upgrade = await findOpenUpgrade(session, database);
  if (isHeld(upgrade)) return upgrade;
  const mend = upgrade.spec?.online?.hold
    ? `Wait until it is: ${operationView(upgrade).message}`
    : "It has been approved already, or was started without --online --hold.";
  throw new Refusal("NotHeld", `Upgrade ${upgrade.metadata.name} is not held. ${mend}`);
}

function isHeld({ spec, status }: Upgrade): boolean {
  return spec?.online?.hold === true && status?.online?.held === true;
}

export async function approve(session: Session, database: string, options: OperationOptions): Promise<ExitCode> {
  const upgrade = await findHeldUpgrade(session, database);
  const consequence = `This restarts ${session.namespace}/${database} at ${session.server}, on PostgreSQL ${upgrade.spec?.toPostgresVersion}.`;
  if (options.dryRun) return onlySay(consequence);
  await confirm(database, consequence, options);
  return followOperation(session, await approveSwap(session.kube, upgrade), options, {}, "approved");
}

export async function cancel(session: Session, database: string, options: OperationOptions): Promise<ExitCode> {
  const upgrade = await findOpenUpgrade(session, database);
  const { name, uid } = upgrade.metadata;
  const { cancellable, cancelling } = operationView(upgrade);
  if (!cancellable && !cancelling)
    throw new Refusal(
      "NotCancellable",
      `${upgrade.kind} ${name} is past the point where it can stop safely, and runs to its end.`,
    );
  if (options.dryRun) return onlySay(`This cancels ${upgrade.kind} ${name}.`);
  await session.kube.delete(kindOf(upgrade), upgrade.metadata, { preconditions: { uid } });
  const reread = (): Promise<KubeObject | undefined> => session.kube.get(kindOf(upgrade), upgrade.metadata);
  const deadline = Date.now() + (options.wait ? (options.timeout ?? Number.POSITIVE_INFINITY) : 0);
  let last: KubeObject = upgrade;
  remark(`${upgrade.kind} ${name} is cancelled, and goes once it has tidied up.`);
  for (let found = await reread(); found?.metadata.uid === uid; found = await reread()) {
    if (Date.now() >= deadline) return options.wait ? EXIT.stillRunning : EXIT.ok;
    last = found;
    await sleep(POLL_MS);
  }
  // It may have passed that point between the look and the deletion.
  const hasStopped = readProgress(last)?.past?.some(({ step }) => step === "stop");
  if (hasStopped)
    throw new Refusal(
      "NotCancellable",
      `It had just begun its swap, and ran to its end. See \`${session.command("status", database)}\`.`,
    );
  print(`Cancelled. ${database} is as it was.`);
  return EXIT.ok;
}

function onlySay(consequence: string): ExitCode {
  remark(`A dry run: nothing was changed. ${consequence}`);
  return EXIT.ok;
}

export function describeHold({ command }: Session, upgrade: Upgrade): string[] | undefined {
  const { comparison } = upgrade.status?.online ?? {};
  const database = upgrade.spec?.postgresClusterName ?? "";
  if (!isHeld(upgrade) || !comparison) return undefined;
  return [
    `Held. The copy runs PostgreSQL ${upgrade.spec?.toPostgresVersion} and follows ${database}. ${comparison.rows} rows in ${comparison.tables} tables were compared, and are equal.`,
    `  Try it:      ${command("sql", database, "--upgrade")}`,
    `  Swap it in:  ${command("upgrade", database, "--approve")}`,
    `  Or drop it:  ${command("upgrade", database, "--cancel")}`,
  ];
}
