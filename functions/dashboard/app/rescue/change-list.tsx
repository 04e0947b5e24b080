import type { VNode } from "preact";
import { Age, Moment } from "../parts/moment.tsx";
import { Busy, Empty, Loaded, Notice } from "../parts/states.tsx";
import { describeChange, isAccident, keyOf, type Point } from "../timeline/point.ts";
import type { ChangeSearch } from "./use-changes.ts";

interface Props {
  search: ChangeSearch;
  table: string;
  point?: Point;
  onPoint(point: Point): void;
}

export function ChangeList({ search, table, point, onPoint }: Props): VNode {
  return (
    <Loaded resource={search} what="the changes">
      {({ changes, gaps, stoppedEarly }) => (
        <>
          {changes.length > 0 ? (
            <ul class="changes" aria-label="Changes">
              {changes.map((change) => {
                const own: Point = { type: "change", change };
                return (
                  <li key={keyOf(own)}>
                    <button type="button" aria-pressed={keyOf(own) === keyOf(point)} onClick={() => onPoint(own)}>
                      <span class={`sample change ${isAccident(change) ? "accident" : ""}`} />
                      <span>
                        <strong>{describeChange(change)}</strong>
                        <small>
                          <Moment at={change.at} />
                          {change.undone && " · undone by a restore"}
                          {change.undoes && " · an undo"}
                        </small>
                      </span>
                      <small>
                        <Age at={change.at} />
                      </small>
                    </button>
                  </li>
                );
              })}
            </ul>
          ) : (
            <Empty title={table ? `Nothing found for "${table}"` : "Nothing found"}>
              {table && "Give the table's whole name. "}Try a longer period, or smaller changes.
            </Empty>
          )}
          {gaps.map(({ message }) => (
            <Notice key={message} tone="warning" title="Not searched">
              {message}
            </Notice>
          ))}
          {search.searchingFurther ? (
            <Busy>Searching further back…</Busy>
          ) : (
            stoppedEarly && (
              <p class="muted">
                Searched back to <Moment at={stoppedEarly.searchedBackTo} />.{" "}
                <button type="button" class="link" onClick={search.searchFurther}>
                  Search further back
                </button>
              </p>
            )
          )}
        </>
      )}
    </Loaded>
  );
}
