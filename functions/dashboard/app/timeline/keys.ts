import { SECOND } from "../time.ts";
import { keyOf, type Point, timeOf } from "./point.ts";
import type { View } from "./scale.ts";

export interface Bearings {
  point?: Point;
  view: View;
  /** Changes and backups, oldest first. */
  marks: readonly Point[];
  /** The first moment that can be restored to, and the last. */
  first?: number;
  last?: number;
  now: number;
}

/** Restores count in whole seconds. Whatever lies past the archive's end means all of it. */
export function pointAt(time: number, { last }: Pick<Bearings, "last">): Point {
  const at = Math.round(time / SECOND) * SECOND;
  return last !== undefined && at > last ? { type: "latest" } : { type: "date", at };
}

/** Where a key moves the point to, if anywhere. */
export function pointAfterKey(key: string, fine: boolean, bearings: Bearings): Point | undefined {
  const { point, view, marks, first, last, now } = bearings;
  const from = !point || point.type === "latest" ? Math.min(view.until, last ?? now) : timeOf(point, now);
  const step = fine ? SECOND : Math.max(SECOND, (view.until - view.from) / 100);
  // Marks may share a second, so from one of them the list gives the next, and not the clock.
  const index = marks.findIndex((mark) => keyOf(mark) === keyOf(point));
  const isDated = point?.type === "date";
  switch (key) {
    case "ArrowLeft":
      return pointAt(from - step, bearings);
    case "ArrowRight":
      return pointAt(from + step, bearings);
    case "ArrowDown":
    case "PageDown":
      return index >= 0 ? marks[index - 1] : marks.findLast((mark) => !isDated || timeOf(mark, now) < from);
    case "ArrowUp":
    case "PageUp":
      return index >= 0 ? marks[index + 1] : marks.find((mark) => isDated && timeOf(mark, now) > from);
    case "Home":
      return first === undefined ? marks[0] : { type: "date", at: Math.ceil((first + 1) / SECOND) * SECOND };
    case "End":
      return { type: "latest" };
    default:
      return undefined;
  }
}
