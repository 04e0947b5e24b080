import type { VNode } from "preact";
import type { DatabaseView, Health } from "../../../../shared/api/views.ts";
import { listAll } from "../api.ts";
import { HealthBadge } from "../parts/badge.tsx";
import { Problem } from "../parts/said.tsx";
import { Search } from "../parts/search.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { type Column, Name, Table } from "../parts/table.tsx";
import { PageTitle } from "../parts/title.tsx";
import { databaseLink } from "../routes.ts";
import { SECOND } from "../time.ts";
import { useKept } from "../use-kept.ts";
import { useResource } from "../use-resource.ts";
import { counted, HEALTH_WORDS, HEALTHS } from "../words.ts";
import { engineOf, FACTS, problemsOf, unconfirmed } from "./facts.tsx";

const COLUMNS: Column<DatabaseView>[] = [
  {
    title: "Database",
    cell: (database) => (
      <Name name={database.name} href={databaseLink(database)}>
        {database.namespace} · {engineOf(database)}
        {database.state !== "ready" && ` · ${database.state}`}
      </Name>
    ),
  },
  {
    title: "Protection",
    wide: true,
    cell: (database) => (
      <>
        <HealthBadge health={database.health} />
        {problemsOf(database).map((problem) => (
          <Problem key={problem} text={problem} />
        ))}
      </>
    ),
  },
  ...FACTS,
];

export function FleetPage(): VNode {
  const fleet = useResource("fleet", (signal) => listAll("databases", signal), { everyMs: 15 * SECOND });
  return (
    <>
      <PageTitle
        title="Databases"
        detail="Lost data? Open its database: the timeline shows what was dropped, and brings it back."
      />
      <Loaded resource={fleet} what="the databases">
        {(databases) =>
          databases.length > 0 ? (
            <Fleet databases={fleet.error ? databases.map(unconfirmed) : databases} />
          ) : (
            <Empty title="No databases">
              Refloat sees no PerconaXtraDBCluster, PostgresCluster or protected StatefulSet in the namespaces that you
              may list.
            </Empty>
          )
        }
      </Loaded>
    </>
  );
}

/** The server has put trouble first. The search runs here, so that it answers with each keystroke. */
function Fleet({ databases }: { databases: DatabaseView[] }): VNode {
  const [search, setSearch] = useKept("fleet/search", "");
  const [only, setOnly] = useKept<Health | undefined>("fleet/health", undefined);
  const words = search.toLowerCase().split(/\s+/);
  const found = databases.filter((database) => {
    const text = `${database.namespace}/${database.name} ${engineOf(database)}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
  const shown = only ? found.filter(({ health }) => health === only) : found;
  const openFirst = (): void => shown[0] && location.assign(databaseLink(shown[0]));
  return (
    <>
      <div class="tiles">
        {HEALTHS.map((health) => {
          const count = found.filter((database) => database.health === health).length;
          return (
            <button
              key={health}
              type="button"
              class={`card tile ${count > 0 ? health : ""}`}
              aria-pressed={only === health}
              onClick={() => setOnly(only === health ? undefined : health)}
            >
              <strong>{count.toLocaleString("en")}</strong> {HEALTH_WORDS[health]}
            </button>
          );
        })}
      </div>
      <div class="row">
        <Search
          label="Search the databases"
          placeholder="Name or namespace"
          value={search}
          onValue={setSearch}
          onEnter={openFirst}
        />
        <span class="muted" role="status">
          {counted(shown.length, "database")}
        </span>
      </div>
      <Table key={`${only}/${search}`} label="Databases" columns={COLUMNS} items={shown} keyOf={({ href }) => href}>
        <Empty title="No database matches">
          Change the search{only && `, or release the filter "${HEALTH_WORDS[only]}"`}.
        </Empty>
      </Table>
    </>
  );
}
