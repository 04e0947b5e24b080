import type { VNode } from "preact";
import { useErrorBoundary, useLayoutEffect, useState } from "preact/hooks";
import { messageOf } from "../../../shared/errors.ts";
import { readSession, signOut } from "./api.ts";
import { ClustersPage } from "./clusters/clusters-page.tsx";
import { DatabasePage } from "./database/database-page.tsx";
import { FleetPage } from "./fleet/fleet-page.tsx";
import { HealthBar } from "./health-bar.tsx";
import { OperationPage } from "./operations/operation-page.tsx";
import { OperationsPage } from "./operations/operations-page.tsx";
import { Loaded, Notice } from "./parts/states.tsx";
import { PageTitle } from "./parts/title.tsx";
import { usePreference, ZoneContext } from "./preferences.ts";
import { QueuesPage } from "./queues/queues-page.tsx";
import { SIGNED_OUT } from "./request.ts";
import { databaseLink, FLEET_LINK, operationLink, parseRoute, queuesLink, type Route } from "./routes.ts";
import { SignIn } from "./sign-in.tsx";
import { TopBar } from "./top-bar.tsx";
import { useResource } from "./use-resource.ts";
import { useSubmit } from "./use-submit.ts";

export function App(): VNode {
  const [route, setRoute] = useState(() => parseRoute(location.hash));
  const [zone = "utc", setZone] = usePreference("zone", ["utc", "local"]);
  const [theme, setTheme] = usePreference("theme", ["light", "dark"]);
  const [expired, setExpired] = useState(false);
  const session = useResource("session", readSession);
  const leaving = useSubmit(null, () =>
    signOut().then(() => {
      setExpired(false);
      session.reload();
    }),
  );
  const { user, enabledKinds = [] } = session.data ?? {};

  useLayoutEffect(() => {
    document.documentElement.style.colorScheme = theme ?? "";
  }, [theme]);
  useLayoutEffect(() => {
    const stop = new AbortController();
    addEventListener("hashchange", () => setRoute(parseRoute(location.hash)), stop);
    const expire = (): void => {
      setExpired(true);
      session.reload();
    };
    if (user !== undefined) addEventListener(SIGNED_OUT, expire, stop);
    return () => stop.abort();
  }, [user, session.reload]);

  return (
    <ZoneContext.Provider value={zone}>
      <TopBar
        route={route}
        user={user}
        withClusters={enabledKinds.length > 0}
        theme={theme}
        onTheme={setTheme}
        onZone={setZone}
        onSignOut={session.data || session.error ? leaving.onSubmit : undefined}
      />
      <main>
        {leaving.error && (
          <Notice tone="critical" title="You are still signed in">
            {leaving.error}
          </Notice>
        )}
        <Loaded resource={session} what="your session">
          {(signedIn) =>
            signedIn ? (
              <>
                <HealthBar />
                <Page key={pageKey(route)} route={route} enabledKinds={enabledKinds} />
              </>
            ) : (
              <SignIn expired={expired} onDone={session.reload} />
            )
          }
        </Loaded>
      </main>
    </ZoneContext.Provider>
  );
}

function Page({ route, enabledKinds }: { route: Route; enabledKinds: string[] }): VNode {
  const [crash] = useErrorBoundary();
  if (crash) {
    return (
      <Notice tone="critical" title="This page cannot be shown">
        {messageOf(crash)}. Reload it, or use the refloat command.
      </Notice>
    );
  }
  switch (route.page) {
    case "fleet":
      return <FleetPage />;
    case "database":
      return <DatabasePage named={route.database} tab={route.tab} />;
    case "operations":
      return <OperationsPage />;
    case "clusters":
      return <ClustersPage enabledKinds={enabledKinds} />;
    case "queues":
      return <QueuesPage queue={route.queue} />;
    case "operation":
      return <OperationPage named={route.operation} />;
    case "unknown":
      return (
        <>
          <PageTitle title="No such page" />
          <a href={FLEET_LINK}>Go to the list of databases</a>
        </>
      );
  }
}

/** A database's tabs are one page, which keeps its place and its data. */
function pageKey(route: Route): string {
  if (route.page === "database") return databaseLink(route.database);
  if (route.page === "queues") return queuesLink(route.queue);
  return route.page === "operation" ? operationLink(route.operation) : route.page;
}
