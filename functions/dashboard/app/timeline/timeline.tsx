import type { VNode } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Change } from "../../../../shared/database/history/changes.ts";
import type { HistoryView } from "../../../../shared/database/history/timeline.ts";
import { IconButton } from "../parts/icon.tsx";
import { useZone } from "../preferences.ts";
import { formatMoment } from "../time.ts";
import { type Bearings, pointAfterKey, pointAt } from "./keys.ts";
import { ChangeLane, percent, TimelineLane } from "./lanes.tsx";
import { describePoint, type Point, timeOf } from "./point.ts";
import { isInView, placeOf, ticksOf, type View, wholeView, zoomed } from "./scale.ts";

interface Props {
  history: HistoryView;
  /** Newest first. */
  changes: readonly Change[];
  period: number;
  now: number;
  point?: Point;
  /** `settled` tells a choice from a step on the way to one. */
  onPoint(point: Point, settled?: boolean): void;
}

const ZOOM_KEYS = new Map([
  ["+", 1 / 4],
  ["=", 1 / 4],
  ["-", 4],
]);

const LEGEND = {
  range: "Restorable",
  gap: "Gap",
  backup: "Backup",
  "backup failed": "Failed backup",
  "change accident": "Drop, delete or overwrite",
  change: "Other change",
};

export function Timeline({ history, changes, period, now, point, onPoint }: Props): VNode {
  const zone = useZone();
  const help = useId();
  const [plot, pixels] = useWidth();
  const [zoom, setZoom] = useState<View>();
  const [hover, setHover] = useState<number>();

  const marks: Point[] = [
    ...changes.toReversed().map((change) => ({ type: "change" as const, change })),
    ...history.backups.map((backup) => ({ type: "backup" as const, backup })),
  ].sort((a, b) => timeOf(a, now) - timeOf(b, now));
  const ranges = history.timelines.flatMap((timeline) => timeline.ranges);
  const [first, last] = [ranges[0]?.from, history.timelines.at(-1)?.ranges.at(-1)?.until].map((at) =>
    at ? Date.parse(at) : undefined,
  );
  const picked = point && (point.type === "latest" ? (last ?? now) : timeOf(point, now));
  const oldest = marks[0] ? timeOf(marks[0], now) : now;

  // Wherever the point is put, the view goes with it.
  const whole = wholeView(Math.max(period, now - (picked ?? now)), oldest, now);
  const view = zoom ?? whole;
  useLayoutEffect(() => {
    if (zoom && picked !== undefined && !isInView(picked, zoom)) setZoom(zoomed(zoom, 1, picked, whole));
  }, [picked]);
  const zoomBy = (factor: number): void => setZoom(zoomed(view, factor, picked ?? view.until, whole));

  const bearings: Bearings = { point, view, marks, first, last, now };
  const timeUnder = ({ clientX }: MouseEvent): number => {
    const share = (clientX - (plot.current?.getBoundingClientRect().left ?? 0)) / pixels;
    return view.from + Math.max(0, Math.min(1, share)) * (view.until - view.from);
  };
  function onKeyDown(event: KeyboardEvent): void {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const factor = ZOOM_KEYS.get(event.key);
    const next = event.key === "Enter" ? point : pointAfterKey(event.key, event.shiftKey, bearings);
    if (factor) zoomBy(factor);
    if (next) onPoint(next, event.key === "Enter");
    if (factor || next || /^(Arrow|Page)/.test(event.key)) event.preventDefault();
  }

  const lanes = history.timelines.filter(
    ({ current, startedAt, seenAt }, index) =>
      (current || Date.parse(seenAt) >= view.from) && (index === 0 || Date.parse(startedAt) <= view.until),
  );
  const canvas = { view, pixels, point, onMark: (mark: Point) => onPoint(mark, true) };
  const ticks = ticksOf(view, pixels, zone).filter(({ at }) => Math.abs(placeOf(at, view) - 0.5) < 0.5 - 24 / pixels);
  return (
    <div class="timeline">
      <div class="row apart">
        <small>
          {hover === undefined
            ? `${formatMoment(view.from, zone)} to ${formatMoment(Math.min(now, view.until), zone)}`
            : formatMoment(hover, zone)}
        </small>
        <div class="row tight">
          <IconButton class="button square" icon="minus" label="Zoom out" disabled={!zoom} onClick={() => zoomBy(4)} />
          <IconButton
            class="button square"
            icon="plus"
            label="Zoom in"
            title="Zoom in on the point"
            onClick={() => zoomBy(1 / 4)}
          />
        </div>
      </div>
      <div class="plot" ref={plot}>
        {ticks.map(({ at, label }) => (
          <span key={at} class="tick" style={{ left: percent(at, view) }} aria-hidden="true">
            <span>{label}</span>
          </span>
        ))}
        <div
          class="slider"
          role="slider"
          tabIndex={0}
          aria-label="Point in time"
          aria-describedby={help}
          aria-valuemin={0}
          aria-valuemax={100}
          aria-valuenow={Math.max(0, Math.min(100, Math.round(100 * placeOf(picked ?? now, view))))}
          aria-valuetext={point ? describePoint(point, zone) : "None picked"}
          onKeyDown={onKeyDown}
          onClick={(event) => onPoint(pointAt(timeUnder(event), bearings))}
          onPointerMove={(event) => {
            setHover(timeUnder(event));
            if (event.buttons === 1) onPoint(pointAt(timeUnder(event), bearings));
          }}
          onPointerLeave={() => setHover(undefined)}
        />
        {hover !== undefined && <span class="cursor hover" style={{ left: percent(hover, view) }} />}
        {picked !== undefined && <span class="cursor" style={{ left: percent(picked, view) }} />}
        {history.archiving && <ChangeLane changes={changes} canvas={canvas} />}
        {lanes.map((timeline) => (
          <TimelineLane
            key={timeline.id}
            timeline={timeline}
            lanes={lanes}
            backups={history.backups}
            now={now}
            canvas={canvas}
          />
        ))}
      </div>
      <div class="row apart">
        <ul class="legend" aria-label="Legend">
          {Object.entries(LEGEND).map(([look, meaning]) => (
            <li key={look}>
              <span class={`sample ${look}`} />
              {meaning}
            </li>
          ))}
        </ul>
        <small id={help} class="keys">
          <kbd>←</kbd> <kbd>→</kbd> move · <kbd>↓</kbd> <kbd>↑</kbd> earlier, later mark · <kbd>+</kbd> <kbd>−</kbd>{" "}
          zoom · <kbd>Enter</kbd> plan
        </small>
      </div>
    </div>
  );
}

function useWidth(): [{ current: HTMLDivElement | null }, number] {
  const element = useRef<HTMLDivElement>(null);
  const [pixels, setPixels] = useState(1000);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => setPixels(element.current?.clientWidth || 1));
    if (element.current) observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return [element, pixels];
}
