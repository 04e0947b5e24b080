import type { ComponentChildren } from "preact";
import { archiveLagSeconds } from "../../../../shared/api/archive-lag.ts";
import type { DatabaseView } from "../../../../shared/api/views.ts";
import { Proof } from "../database/backups.tsx";
import { Age } from "../parts/moment.tsx";
import type { Column } from "../parts/table.tsx";
import { formatDuration, SECOND } from "../time.ts";

type Cell = Column<DatabaseView>["cell"];

const none = (text: string): ComponentChildren => <span class="muted">{text}</span>;
const backedUp =
  (cell: Cell): Cell =>
  (database) =>
    database.backedUp && database.protection ? cell(database) : none("–");

/** What the fleet's table and a database's own page both say of its protection. */
export const FACTS: Column<DatabaseView>[] = [
  {
    title: "Last backup",
    cell: backedUp(({ protection }) =>
      protection?.lastBackup ? <Age at={protection.lastBackup.at} /> : <span class="bad">None</span>,
    ),
  },
  {
    title: "Archive lag",
    cell: backedUp((database) => {
      const lag = archiveLagSeconds(database, new Date());
      if (lag === undefined) return none(database.archiving ? "Unknown" : "Not archived");
      return lag === 0 ? "Up to date" : <span class="bad">{formatDuration(lag * SECOND)}</span>;
    }),
  },
  { title: "Last drill", cell: backedUp(({ protection }) => <Proof proof={protection?.lastDrill} />) },
  {
    title: "Next run",
    cell: backedUp(({ nextRun, stale }) => {
      if (!nextRun) return none("No schedule");
      const isOverdue = stale && Date.parse(nextRun.at) < Date.now();
      return (
        <span class={isOverdue ? "bad" : undefined}>
          {nextRun.action} {isOverdue && "was due "}
          <Age at={nextRun.at} />
        </span>
      );
    }),
  },
];

export function engineOf({ engine, version }: DatabaseView): string {
  const family = version?.includes("MariaDB") ? "MariaDB" : "MySQL";
  return `${engine === "postgres" ? "PostgreSQL" : family} ${version?.split("-")[0] ?? ""}`.trim();
}

/** Each cause once, the gravest first. */
export function problemsOf({ problem, protection, stale, state }: DatabaseView): string[] {
  const listed = protection?.problems?.map(({ message }) => message) ?? [];
  const own = listed.length === 0 || state === "error" ? [problem] : [];
  return [...new Set([...own, ...listed, stale])].filter((text) => text !== undefined);
}

/** A database whose page could not be refreshed is no longer known to be protected. */
export function unconfirmed(database: DatabaseView): DatabaseView {
  return database.health === "ok"
    ? { ...database, health: "unknown", stale: "Refloat cannot be asked about it now." }
    : database;
}
