import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { VERBATIM } from "../parts/field.tsx";
import { useZone } from "../preferences.ts";
import { formatMoment, parseMoment, zoneName } from "../time.ts";
import { keyOf, type Point } from "../timeline/point.ts";

interface Props {
  point?: Point;
  onPoint(point: Point, settled?: boolean): void;
}

/** For a time that is known to the second, from a log or an alert. */
export function TimeField({ point, onPoint }: Props): VNode {
  const zone = useZone();
  // What was typed stays for as long as it is what the point came from.
  const [typed, setTyped] = useState<{ text: string; key: string }>();
  const shown = point?.type === "date" ? formatMoment(point.at, zone) : "";
  const text = typed?.key === keyOf(point) ? typed.text : shown;

  function onInput(input: HTMLInputElement): void {
    const at = parseMoment(input.value, zone);
    input.setCustomValidity("");
    setTyped({ text: input.value, key: keyOf(at === undefined ? point : { type: "date", at }) });
    if (at !== undefined) onPoint({ type: "date", at });
  }
  function onEnter(input: HTMLInputElement): void {
    const at = parseMoment(input.value, zone);
    input.setCustomValidity(at === undefined ? `Write it like ${formatMoment(Date.now(), zone)}.` : "");
    if (input.reportValidity() && at !== undefined) onPoint({ type: "date", at }, true);
  }
  return (
    <div class="row tight">
      <input
        {...VERBATIM}
        class="time-field"
        aria-label="Exact time"
        aria-invalid={text !== "" && parseMoment(text, zone) === undefined}
        placeholder={`YYYY-MM-DD HH:MM:SS ${zoneName(Date.now(), zone)}`}
        value={text}
        onInput={(event) => onInput(event.currentTarget)}
        onKeyDown={(event) => event.key === "Enter" && onEnter(event.currentTarget)}
      />
      <button type="button" class="button" onClick={() => onPoint({ type: "latest" }, true)}>
        Latest
      </button>
    </div>
  );
}
