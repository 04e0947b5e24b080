import type { VNode } from "preact";
import type { DatabaseView, RightsView } from "../../../../shared/api/views.ts";
import { ofDatabase } from "../api.ts";
import { engineOf, FACTS, problemsOf, unconfirmed } from "../fleet/facts.tsx";
import { OperationList, UnderWay } from "../operations/operation-list.tsx";
import { HealthBadge } from "../parts/badge.tsx";
import { Age } from "../parts/moment.tsx";
import { Said } from "../parts/said.tsx";
import { Loaded, Notice } from "../parts/states.tsx";
import { PageTitle } from "../parts/title.tsx";
import { Rescue } from "../rescue/rescue.tsx";
import { databaseLink, FLEET_LINK, type Named, TABS, type Tab } from "../routes.ts";
import { SECOND } from "../time.ts";
import type { Point } from "../timeline/point.ts";
import { useKept } from "../use-kept.ts";
import { useResource } from "../use-resource.ts";
import { Actions } from "./actions.tsx";
import { Backups } from "./backups.tsx";
import { Retention } from "./retention.tsx";

const REFRESH = { everyMs: 10 * SECOND };

export function DatabasePage({ named, tab }: { named: Named; tab?: Tab }): VNode {
  const database = useResource("database", ofDatabase(named, ""), REFRESH);
  const rights = useResource("rights", ofDatabase(named, "rights")).data;
  const data = database.data && database.error ? unconfirmed(database.data) : database.data;
  return (
    <>
      <PageTitle
        title={named.name}
        trail={
          <>
            <a href={FLEET_LINK}>Databases</a> / {named.namespace}
          </>
        }
        badge={data && <HealthBadge health={data.health} />}
        detail={
          data && (
            <>
              {[engineOf(data), data.state, data.policy && `policy ${data.policy}`].filter(Boolean).join(" · ")}
              {data.checkedAt && (
                <>
                  {" "}
                  · checked <Age at={data.checkedAt} />
                </>
              )}
            </>
          )
        }
      >
        {data && <Actions database={data} rights={rights} />}
      </PageTitle>
      <Loaded resource={database} what="the database">
        {(view) => <Database named={named} database={data ?? view} rights={rights} tab={tab} />}
      </Loaded>
    </>
  );
}

interface Props {
  named: Named;
  database: DatabaseView;
  /** Until the rights are known, nothing is offered. */
  rights?: RightsView;
  tab?: Tab;
}

function Database({ named, database, rights, tab: wanted }: Props): VNode {
  const { health, backedUp } = database;
  const tabs: readonly Tab[] = backedUp ? TABS : ["operations", "retention"];
  const tab = tabs.find((one) => one === wanted) ?? tabs[0];
  const problems = problemsOf(database);
  return (
    <>
      {problems.length > 0 && (
        <Notice tone={health === "critical" || health === "warning" ? health : "info"}>
          {problems.map((text) => (
            <p key={text}>
              <Said>{text}</Said>
            </p>
          ))}
        </Notice>
      )}
      {tab !== "operations" && <UnderWay database={database} />}
      {backedUp && (
        <dl class="card facts">
          {FACTS.map(({ title, cell }) => (
            <div key={title}>
              <dt>{title}</dt>
              <dd>{cell(database)}</dd>
            </div>
          ))}
        </dl>
      )}
      <nav class="tabs" aria-label="Database">
        {tabs.map((one) => (
          <a key={one} href={databaseLink(named, one)} aria-current={one === tab ? "page" : undefined}>
            {one.charAt(0).toUpperCase() + one.slice(1)}
          </a>
        ))}
      </nav>
      {(tab === "timeline" || tab === "backups") && (
        <Past named={named} database={database} rights={rights} tab={tab} />
      )}
      {tab === "operations" && <OperationList database={database} />}
      {tab === "retention" && <Retention database={database} />}
    </>
  );
}

/** Two views of one history. A backup that is chosen in the list is restored from the timeline. */
function Past({ named, database, rights, tab }: Props): VNode {
  const history = useResource("history", ofDatabase(database, "history"), REFRESH);
  const [point, setPoint] = useKept<Point | undefined>(`point/${database.href}`, undefined);
  const restore = (chosen: Point): void => {
    location.assign(databaseLink(named, "timeline"));
    setPoint(chosen);
  };
  return (
    <Loaded resource={history} what="the history">
      {(past) =>
        tab === "backups" ? (
          <Backups
            database={database}
            backups={past.backups}
            onRestore={(backup) => restore({ type: "backup", backup })}
          />
        ) : (
          <Rescue database={database} history={past} rights={rights} point={point} onPoint={setPoint} />
        )
      }
    </Loaded>
  );
}
