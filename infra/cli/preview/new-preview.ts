import { newOperation } from "../../../shared/api/new-operations.ts";
import type { Database } from "../../../shared/database/database.ts";
import { planPoint } from "../../../shared/database/history/plan.ts";
import { pitrOf, type RestoreTarget, replayTarget } from "../../../shared/database/history/point-plan.ts";
import { messageOf, Refusal } from "../../../shared/errors.ts";
import { abridged } from "../../../shared/format.ts";
import type { NewObject } from "../../../shared/kube/kube-client.ts";
import { TIMELINE } from "../../../shared/resources/annotations.ts";
import { type PreviewSpec, previewKind } from "../../../shared/resources/operations/preview.ts";
import { targetOf } from "../commands/point.ts";
import { badUsage, EXIT, exitCodeOf } from "../program/exit-codes.ts";
import { GTID } from "../program/help-words.ts";
import type { Session } from "../session.ts";
import { remark } from "../terminal/output.ts";

export interface PreviewPoint {
  at?: string;
  point?: string;
  backup?: string;
  timeline?: string;
}

/** `--at` takes what `restore` takes as `--to` or as `--before`. Only an LSN is valid as both, and means the same. */
export function targetOfPreview({ at, point, backup }: PreviewPoint, now = Date.now()): RestoreTarget {
  if (at === undefined) return targetOf({ point, backup });
  // A day without a time has the form of a GTID of MariaDB's.
  if (/^\s*\d{4}-\d\d?-\d\d?\s*$/.test(at))
    throw badUsage(
      `--at "${at}" is not a point. For a day, add the time: "${at} 00:00". For a GTID, write its last number with three digits.`,
    );
  for (const flag of ["to", "before"]) {
    try {
      return targetOf({ [flag]: at }, now);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
    }
  }
  throw badUsage(
    `--at "${abridged(at)}" is not a point. Give a time in UTC such as "2026-03-01 12:00:00", a duration before now such as 2h, latest, or one transaction to stop before: a GTID such as ${GTID} or 0-1-42, or PostgreSQL's transaction id or LSN. For a restore point, use --point.`,
  );
}

/** Plans as `restore` does. Where this machine cannot reach the storage, a named backup goes ahead without a plan. */
export async function newPreview(
  { kube, namespace }: Session,
  database: Database,
  target: RestoreTarget,
  { backup, timeline }: PreviewPoint,
  caller: Pick<PreviewSpec, "clientCertificate" | "idleSeconds">,
): Promise<NewObject> {
  const { name } = database.metadata;
  const plan = await planPoint(kube, database, target, { backupName: backup, timeline }).catch((error: unknown) => {
    if (exitCodeOf(error) !== EXIT.noAccess) throw error;
    if (backup) return undefined;
    const mend = "With --backup NAME, the copy needs no plan.";
    throw new Refusal("NoCredentials", `No plan can be made from here: ${messageOf(error)} ${mend}`);
  });
  const point = replayTarget(target);
  const backupName = plan?.backup.name ?? backup;
  remark(
    `A read-only copy of ${name}, ${plan && point ? `as of ${plan.target}, ` : ""}from backup ${backupName}`,
    // A copy runs no scheduled event, so the warning about those does not hold for it.
    ...(plan?.warnings ?? [])
      .filter((text) => !text.startsWith("After a restore"))
      .map((text) => `  Warning   ${text}`),
  );
  const pitr = plan?.pitr ?? (point && pitrOf(point));
  const spec: PreviewSpec = { targetRef: { kind: database.kind, name }, backupName, pitr, ...caller };
  const followed = plan?.timeline ?? timeline;
  return newOperation(previewKind, { namespace, database: name }, spec, followed ? { [TIMELINE]: followed } : undefined)
    .object;
}
