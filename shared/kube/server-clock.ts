/** A Date header has whole seconds and takes a moment to arrive, so a smaller difference says nothing. */
const TOLERANCE_MS = 5000;

/** The API server's clock, which is the one that all workers have in common. */
export class ServerClock {
  /** Counted from the monotonic clock, so that it holds when this process's wall clock is changed. */
  #originMs: number | undefined;

  hear(dateHeader: string | undefined): void {
    const at = Date.parse(dateHeader ?? "");
    if (!Number.isNaN(at)) this.#originMs = at - performance.now();
  }

  /** This process's own time, unless that is clearly wrong. */
  now(): number {
    const [own, theirs] = [Date.now(), performance.now() + (this.#originMs ?? Number.NaN)];
    return Math.abs(own - theirs) > TOLERANCE_MS ? Math.round(theirs) : own;
  }
}

/** The time that deadlines and retention go by. */
export function timeOf(kube: { now?(): number }): number {
  return kube.now?.() ?? Date.now();
}
