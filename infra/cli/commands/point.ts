import type { RestoreTarget } from "../../../shared/database/history/point-plan.ts";
import { isLsn } from "../../../shared/engines/postgres/lsn.ts";
import { Refusal } from "../../../shared/errors.ts";
import { parseTarget, type RecoveryTarget } from "../../../shared/recovery/target.ts";
import { parseDuration } from "../../../shared/time/duration.ts";
import { badUsage } from "../program/exit-codes.ts";

export interface PointOptions {
  to?: string;
  before?: string;
  point?: string;
  skip?: string;
  backup?: string;
  timeline?: string;
  undo?: boolean;
}

/** The restore's target. There is no default, since `latest` would bring the accident back. */
export function targetOf({ to, before, point, skip, backup, undo }: PointOptions, now = Date.now()): RestoreTarget {
  if (undo) return { type: "undo" };
  if (to?.toLowerCase() === "latest") return { type: "latest" };
  if (to !== undefined && isLsn(to)) return asFlag("--to", { type: "transaction", gtid: to });
  if (to !== undefined) return { type: "date", at: readMoment(to, "--to", now) };
  if (before !== undefined) return asFlag("--before", { type: "transaction", gtid: before });
  if (point !== undefined) return asFlag("--point", { type: "point", name: point });
  if (skip !== undefined) return asFlag("--skip", { type: "skip", gtid: skip });
  if (backup) return { type: "backup" };
  throw badUsage(
    "Say where to restore to: --to TIME, --to latest, --before TRANSACTION, --point NAME, --skip GTIDS, --backup NAME, or --undo.",
  );
}

/** A time, or a duration before now. */
export function readMoment(text: string, flag: string, now = Date.now()): number {
  const ago = parseDuration(text);
  return ago === undefined ? (asFlag(flag, { type: "date", date: text }) as { at: number }).at : now - ago;
}

function asFlag(flag: string, pitr: Parameters<typeof parseTarget>[0]): RecoveryTarget {
  try {
    return parseTarget(pitr);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const message = error.message.replace(/spec\.pitr\.\w+/, flag).replace('Type "transaction"', "It");
    const other = pitr.type === "date" ? " A duration, such as 2h, means that long ago." : "";
    throw badUsage(message.replace('type "skip"', "--skip") + other);
  }
}
