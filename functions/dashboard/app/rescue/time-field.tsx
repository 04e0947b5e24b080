import type { VNode } from "preact";
import { useId, useState } from "preact/hooks";
import { VERBATIM } from "../parts/field.tsx";
import { useZone } from "../preferences.ts";
import { formatExactly, parseMoment, type Zone, zoneName } from "../time.ts";
import { keyOf, type Point } from "../timeline/point.ts";

interface Props {
  point?: Point;
  onPoint(point: Point | undefined, settled?: boolean): void;
}

/** What was typed, and the point and the zone that it stands for. */
interface Typed {
  text: string;
  key: string;
  zone: Zone;
  problem?: string;
}

/** For a time that is known to the second, from a log or an alert. Text that is not understood leaves no point picked. */
export function TimeField({ point, onPoint }: Props): VNode {
  const zone = useZone();
  const id = useId();
  const [last, setLast] = useState<Typed>();
  const typed = last?.key === keyOf(point) && (last.zone === zone || !point) ? last : undefined;

  function read(text: string, settled?: boolean): void {
    const { at, problem } = text.trim() ? parseMoment(text, zone) : {};
    const next: Point | undefined = at === undefined ? undefined : { type: "date", at };
    setLast({ text, key: keyOf(next), zone, problem });
    onPoint(next, settled && next !== undefined);
  }
  return (
    <div class="time">
      <div class="row tight">
        <input
          {...VERBATIM}
          class="time-field"
          aria-label="Exact time"
          aria-invalid={typed?.problem !== undefined}
          aria-describedby={id}
          placeholder={`YYYY-MM-DD HH:MM:SS ${zoneName(Date.now(), zone)}`}
          value={typed?.text ?? (point?.type === "date" ? formatExactly(point.at, zone) : "")}
          onInput={(event) => read(event.currentTarget.value)}
          onKeyDown={({ key, currentTarget: { value } }) => key === "Enter" && value && read(value, true)}
        />
        <button type="button" class="button" onClick={() => onPoint({ type: "latest" }, true)}>
          Latest
        </button>
      </div>
      <small id={id} class="bad" role="status">
        {typed?.problem}
      </small>
    </div>
  );
}
