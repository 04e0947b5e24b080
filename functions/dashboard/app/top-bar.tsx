import type { VNode } from "preact";
import { Icon, IconButton } from "./parts/icon.tsx";
import { useZone } from "./preferences.ts";
import { CLUSTERS_LINK, FLEET_LINK, OPERATIONS_LINK, queuesLink, type Route } from "./routes.ts";
import type { Zone } from "./time.ts";

interface Props {
  route: Route;
  user?: string;
  withClusters: boolean;
  /** The system's theme, until one is chosen. */
  theme?: "light" | "dark";
  onTheme(theme: "light" | "dark"): void;
  onZone(zone: Zone): void;
  /** Given wherever there may be a session, also one that cannot be checked now. */
  onSignOut?(event: Event): void;
}

export function TopBar({ route, user, withClusters, theme, onTheme, onZone, onSignOut }: Props): VNode {
  const zone = useZone();
  const dark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  const themeLabel = `Switch to the ${dark ? "light" : "dark"} theme`;
  const link = (title: string, href: string, ...pages: Route["page"][]): VNode => (
    <a href={href} aria-current={pages.includes(route.page) ? "page" : undefined}>
      {title}
    </a>
  );
  return (
    <header class="top-bar">
      <button type="button" class="skip" onClick={() => document.querySelector("h1")?.focus()}>
        Skip to the content
      </button>
      <a class="brand" href={FLEET_LINK}>
        <img src="assets/icon.svg" alt="" width="24" height="24" />
        Refloat
      </a>
      {user !== undefined && (
        <nav aria-label="Main">
          {link("Databases", FLEET_LINK, "fleet", "database")}
          {link("Operations", OPERATIONS_LINK, "operations", "operation")}
          {withClusters && link("Clusters", CLUSTERS_LINK, "clusters")}
          {link("Queues", queuesLink(), "queues")}
        </nav>
      )}
      <div class="settings">
        <button
          type="button"
          title={`Show times in ${zone === "utc" ? "your own zone" : "UTC"}`}
          onClick={() => onZone(zone === "utc" ? "local" : "utc")}
        >
          <Icon name="clock" />
          {zone === "utc" ? "UTC" : "Local time"}
        </button>
        <IconButton icon={dark ? "sun" : "moon"} label={themeLabel} onClick={() => onTheme(dark ? "light" : "dark")} />
        {user !== undefined && (
          <span class="user" title={user}>
            {user}
          </span>
        )}
        {onSignOut && (
          <button type="button" onClick={onSignOut}>
            Sign out
          </button>
        )}
      </div>
    </header>
  );
}
