import { messageOf, Refusal } from "../errors.ts";

const LACKS =
  /^(Manifest|Part|Segment)(Missing|Damaged)$|^(TargetPastArchive|ArchiveBehind|BinlogGapDetected|BinlogsNotFound)$/;

/** Whether a refusal is for want of something that another site may have. */
export function isLack(error: unknown): error is Refusal {
  return error instanceof Refusal && LACKS.test(error.reason);
}

/** What one task, or one plan, has found of a database's sites. Its stores share it, so a dead site is awaited once. */
export class SiteLog {
  /** By place, the sites that are not asked again. */
  readonly down = new Map<string, { title: string; isMirror: boolean; error: unknown }>();
  /** The titles of the mirrors that stood in for a storage. */
  readonly used = new Set<string>();

  /** The fault of a storage of the database's own, if one could not be used. */
  get outage(): { title: string; error: unknown } | undefined {
    return [...this.down.values()].find(({ isMirror }) => !isMirror);
  }

  /** Names a mirror that is down in a refusal for a lack, whose own advice would give up what that mirror holds. */
  withMirrorsDown(error: unknown): unknown {
    const mirror = [...this.down.values()].find(({ isMirror }) => isMirror);
    if (!mirror || !isLack(error)) return error;
    const first = `What is missing may be in ${mirror.title}, so try again once that can be used. Its fault: ${messageOf(mirror.error)}`;
    return new Refusal(error.reason, `${first} Without it: ${error.message}`);
  }

  /** Sentences for whoever asked. None if the database's own storages gave everything. */
  remarks(): string[] {
    const { outage } = this;
    const mirrors = [...this.used].join(" and ");
    if (!outage)
      return mirrors ? [`Some objects were pruned, missing or damaged, and were taken from ${mirrors}.`] : [];
    const instead = mirrors ? `, so ${mirrors} stood in for it` : "";
    return [`${outage.title} could not be used${instead}. Its fault: ${messageOf(outage.error)}`];
  }
}
