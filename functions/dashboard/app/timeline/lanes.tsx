import type { VNode } from "preact";
import type { Change } from "../../../../shared/database/history/changes.ts";
import type { HistoryBackup, HistoryTimeline } from "../../../../shared/database/history/timeline.ts";
import { useZone } from "../preferences.ts";
import { formatMoment } from "../time.ts";
import { describeChange, isAccident, keyOf, type Point } from "./point.ts";
import { groupMarks, isInView, placeOf, type View } from "./scale.ts";

export interface Canvas {
  view: View;
  pixels: number;
  point?: Point;
  onMark(point: Point): void;
}

/** A finger's width, near enough. */
const MARK_PIXELS = 28;

export function percent(at: number, view: View): string {
  return `${100 * Math.max(-0.02, Math.min(1.02, placeOf(at, view)))}%`;
}

export function ChangeLane({ changes, canvas }: { changes: readonly Change[]; canvas: Canvas }): VNode {
  const { view } = canvas;
  const weight = (change: Change): number => (isAccident(change) ? (change.kind === "ddl" ? 2 : 1) : 0);
  const shown = changes.filter(({ at }) => isInView(Date.parse(at), view)).sort((a, b) => weight(b) - weight(a));
  const points = shown.map((change) => ({ type: "change" as const, change }));
  const flagged = points.find((one) => keyOf(one) === keyOf(canvas.point))?.change ?? shown.find(isAccident);
  const side = flagged && placeOf(Date.parse(flagged.at), view);
  return (
    <div class="lane change-lane">
      {flagged && side !== undefined && (
        <button
          type="button"
          class={`flag ${isAccident(flagged) ? "accident" : ""}`}
          style={{ left: `${100 * side}%`, translate: `${-100 * side}%` }}
          tabIndex={-1}
          aria-hidden="true"
          onClick={() => canvas.onMark({ type: "change", change: flagged })}
        >
          {describeChange(flagged)}
        </button>
      )}
      <Marks
        canvas={canvas}
        marks={points.map((point) => ({
          point,
          at: Date.parse(point.change.at),
          look: isAccident(point.change) ? "change accident" : "change",
          title: describeChange(point.change),
        }))}
      />
    </div>
  );
}

interface LaneProps {
  timeline: HistoryTimeline;
  /** The lanes that are drawn, from the top. */
  lanes: readonly HistoryTimeline[];
  backups: readonly HistoryBackup[];
  now: number;
  canvas: Canvas;
}

export function TimelineLane({ timeline, lanes, backups, now, canvas }: LaneProps): VNode {
  const { id, current, fork, startedAt, seenAt, ranges, gaps } = timeline;
  const { view } = canvas;
  const zone = useZone();
  const end = current ? now : Date.parse(seenAt);
  const span = (from: string, until?: string): { left: string; right: string } => ({
    left: percent(Date.parse(from), view),
    right: `calc(100% - ${percent(until ? Date.parse(until) : end, view)})`,
  });
  const parent = lanes.findIndex((lane) => lane.id === fork?.parent);
  const began = fork
    ? `, begun by ${timeline.began === "Promoted" ? "a fail-over" : timeline.began === "Upgraded" ? "an upgrade" : "a restore"} at ${formatMoment(Date.parse(startedAt), zone)}`
    : "";
  return (
    <div class={`lane ${current ? "current" : "left-behind"}`}>
      <span class="lane-name">
        {current ? "Current" : "Earlier"} timeline <code>{id.slice(0, 8)}</code>
        {!current && ", left by a restore"}
        <span class="unseen">{began}</span>
      </span>
      <span class="track" style={span(startedAt)} />
      {fork && parent >= 0 && (
        <span
          class="fork"
          style={{ ...span(fork.parentTime ?? startedAt, startedAt), "--lanes": lanes.indexOf(timeline) - parent }}
        />
      )}
      {ranges.map(({ from, until }) => (
        <span key={from} class="range" style={span(from, until)} />
      ))}
      {gaps.map(({ from, until }) => (
        <span key={from} class="gap" style={span(from, until)} />
      ))}
      <Marks
        canvas={canvas}
        marks={backups
          .filter(
            ({ at, timeline: on }) =>
              isInView(Date.parse(at), view) && (on ? on === id : laneAt(lanes, at) === timeline),
          )
          .sort((a, b) => Number(b.good) - Number(a.good))
          .map((backup) => ({
            point: { type: "backup", backup },
            at: Date.parse(backup.at),
            look: `backup ${backup.good ? "" : ["Succeeded", "Failed"].includes(backup.state) ? "failed" : "running"}`,
            title: `Backup ${backup.name}${backup.good ? "" : ` (${backup.problem ?? backup.state})`}`,
          }))}
      />
    </div>
  );
}

/** The lane for a backup that never came far enough to know its timeline. */
function laneAt(lanes: readonly HistoryTimeline[], at: string): HistoryTimeline | undefined {
  return lanes.findLast(({ startedAt }) => Date.parse(startedAt) <= Date.parse(at)) ?? lanes[0];
}

interface Mark {
  point: Point;
  at: number;
  look: string;
  title: string;
}

/** The slider's keys reach every mark, so they are not stops of their own for Tab. */
function Marks({ marks, canvas: { view, pixels, point, onMark } }: { marks: Mark[]; canvas: Canvas }): VNode {
  const zone = useZone();
  const isPicked = (mark: Mark): boolean => keyOf(mark.point) === keyOf(point);
  const apart = ((view.until - view.from) * MARK_PIXELS) / pixels;
  const groups = groupMarks(
    [...marks.filter(isPicked), ...marks.filter((mark) => !isPicked(mark))],
    ({ at }) => at,
    apart,
  );
  return (
    <>
      {groups
        .sort((a, b) => a.at - b.at)
        .map(({ lead, at, count }) => {
          const label = `${lead.title}, ${formatMoment(at, zone)}${count > 1 ? `, and ${count - 1} more near it` : ""}`;
          return (
            <button
              key={keyOf(lead.point)}
              type="button"
              class={`mark ${lead.look}`}
              style={{ left: percent(at, view) }}
              tabIndex={-1}
              title={label}
              aria-label={label}
              aria-pressed={isPicked(lead)}
              data-count={count > 1 ? Math.min(count, 99) : undefined}
              onClick={() => onMark(lead.point)}
            />
          );
        })}
    </>
  );
}
