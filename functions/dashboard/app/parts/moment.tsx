import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { useZone } from "../preferences.ts";
import { formatAge, formatMoment, SECOND } from "../time.ts";

export function useNow(everyMs: number): number {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), everyMs);
    return () => clearInterval(timer);
  }, [everyMs]);
  return now;
}

/** The full time, with its zone. */
export function Moment({ at }: { at: string | number }): VNode {
  const date = new Date(at);
  return <time dateTime={date.toISOString()}>{formatMoment(date.getTime(), useZone())}</time>;
}

/** Such as "12 min ago", with the full time on hover. */
export function Age({ at }: { at: string }): VNode {
  const time = Date.parse(at);
  return (
    <time dateTime={at} title={formatMoment(time, useZone())}>
      {formatAge(time, useNow(10 * SECOND))}
    </time>
  );
}
