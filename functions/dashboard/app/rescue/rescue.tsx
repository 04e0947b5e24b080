import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { DatabaseView, RightsView } from "../../../../shared/api/views.ts";
import type { HistoryView } from "../../../../shared/database/history/timeline.ts";
import { Choice, Select, VERBATIM } from "../parts/field.tsx";
import { Moment, useNow } from "../parts/moment.tsx";
import { Search } from "../parts/search.tsx";
import { Empty, Notice } from "../parts/states.tsx";
import { DAY, HOUR, SECOND } from "../time.ts";
import { keyOf, type Point } from "../timeline/point.ts";
import { Timeline } from "../timeline/timeline.tsx";
import { useKept } from "../use-kept.ts";
import { ChangeList } from "./change-list.tsx";
import { PlanPanel } from "./plan-panel.tsx";
import { TimeField } from "./time-field.tsx";
import { useChanges } from "./use-changes.ts";

interface Props {
  database: DatabaseView;
  history: HistoryView;
  rights?: RightsView;
  point?: Point;
  onPoint(point: Point | undefined): void;
}

const SMALLEST_CHANGES = [
  { value: 1, title: "DDL, and any rows" },
  { value: 100, title: "DDL, and 100+ rows" },
  { value: 10_000, title: "DDL, and 10,000+ rows" },
];
const PERIODS = [
  { value: HOUR, title: "1 h" },
  { value: 6 * HOUR, title: "6 h" },
  { value: DAY, title: "24 h" },
  { value: 7 * DAY, title: "7 d" },
  { value: Number.POSITIVE_INFINITY, title: "All" },
];

/** From "the table is gone" to a restore: the timeline, the changes found in the archive, and the plan for a point. */
export function Rescue({ database, history, rights, point, onPoint }: Props): VNode {
  const [period, setPeriod] = useKept(`period/${database.href}`, history.archiving ? DAY : Number.POSITIVE_INFINITY);
  const [table, setTable] = useKept(`table/${database.href}`, "");
  const [rowKey, setRowKey] = useKept(`key/${database.href}`, "");
  const [minRows, setMinRows] = useKept(`rows/${database.href}`, 100);
  const current = history.timelines.at(-1);
  const obstacle = searchObstacle(history, rights);
  const search = useChanges(database, obstacle ? undefined : current?.id, { period, table, rowKey, minRows });
  // The server's clock may be ahead of this one.
  const now = Math.max(
    useNow(5 * SECOND),
    Date.parse(current?.seenAt ?? "") || 0,
    Date.parse(search.data?.until ?? "") || 0,
  );

  const plan = useRef<HTMLElement>(null);
  const [settlings, setSettlings] = useState(point ? 1 : 0);
  useEffect(() => {
    if (settlings > 0) plan.current?.focus();
  }, [settlings]);
  const pick = (next: Point | undefined, settled?: boolean): void => {
    onPoint(next);
    if (settled) setSettlings(settlings + 1);
  };

  const hasBase = history.backups.some(({ state }) => state === "Succeeded");
  if (!current || (!hasBase && history.timelines.every(({ ranges }) => ranges.length === 0))) {
    return (
      <Empty title="There is nothing to restore yet">
        {history.backups.length > 0 ? "No backup has succeeded." : "This database has no backup."}
        {rights?.backup && ' Choose "Back up now".'}
      </Empty>
    );
  }
  return (
    <>
      {history.archiveProblem && (
        <Notice tone="critical" title="The archive cannot be read, so only backups are shown">
          {history.archiveProblem}
        </Notice>
      )}
      <section class="card stack" aria-label="Timeline">
        <div class="row apart">
          <h2>Pick the point to go back to</h2>
          <div class="row">
            {history.archiving && <TimeField point={point} onPoint={pick} />}
            <Choice compact label="Period" value={period} onValue={setPeriod} options={PERIODS} />
          </div>
        </div>
        <Timeline
          key={period}
          history={history}
          changes={search.data?.changes ?? []}
          period={period}
          now={now}
          point={point}
          onPoint={pick}
        />
        {current.gaps.map(({ from, until, missing }) => (
          <Notice key={from} tone="warning">
            No moment after <Moment at={from} />{" "}
            {until && (
              <>
                and before <Moment at={until} />
              </>
            )}{" "}
            can be replayed to: the archive lacks {missing}. A backup from that time restores as it is.
            {!until && " A new one ends the gap."}
          </Notice>
        ))}
      </section>
      <div class="columns">
        <section class="card stack">
          <h2>What changed</h2>
          {obstacle ? (
            <p class="muted">{obstacle}</p>
          ) : (
            <>
              <div class="row">
                <Search label="Table" placeholder="Table, such as orders" value={table} onValue={setTable} />
                {database.engine === "mysql" && table.trim() && (
                  <input
                    {...VERBATIM}
                    aria-label="Key"
                    placeholder="One row's key, such as 5"
                    value={rowKey}
                    onInput={(event) => setRowKey(event.currentTarget.value)}
                  />
                )}
                <Select label="Smallest change" value={minRows} options={SMALLEST_CHANGES} onValue={setMinRows} />
              </div>
              <ChangeList search={search} table={table.trim()} point={point} onPoint={(next) => pick(next, true)} />
            </>
          )}
        </section>
        <section class="card stack plan" aria-label="Plan" tabIndex={-1} ref={plan}>
          {point ? (
            <PlanPanel
              key={point.type === "change" ? keyOf(point) : "time"}
              database={database}
              point={point}
              rights={rights}
            />
          ) : (
            <Empty title="No point is picked">
              Choose the change that did the harm, or any moment on the timeline. You see the plan before anything
              happens.
            </Empty>
          )}
        </section>
      </div>
    </>
  );
}

function searchObstacle({ archiving, archiveProblem }: HistoryView, rights?: RightsView): string | undefined {
  if (!archiving)
    return "This database does not archive its log, so it can go back only to a backup. Turn its archive on for next time.";
  if (archiveProblem) return "Changes are found in the archive, which cannot be read.";
  if (rights?.changes === false)
    return "Changes show the database's SQL, so only those who may create Restores here can see them.";
  return undefined;
}
