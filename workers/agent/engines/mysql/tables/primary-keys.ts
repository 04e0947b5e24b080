import { showTable } from "../../../../../shared/engines/mysql/table-name.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { firstFew } from "../../../../../shared/format.ts";
import type { Session } from "../server/session.ts";
import type { SourceTable } from "./source-table.ts";

/** In these modes, newer Percona XtraDB Cluster servers turn sql_require_primary_key on and deny turning it off. */
const STRICT = ["ENFORCING", "MASTER"];

/** Lets the live session make the tables that have no primary key, as they were, or refuses. */
export async function allowKeyless(live: Session, tables: Pick<SourceTable, "from" | "hasKey">[]): Promise<void> {
  const keyless = tables.filter(({ hasKey }) => !hasKey).map(({ from }) => showTable(from));
  if (keyless.length === 0) return;
  const { sql_require_primary_key: required, pxc_strict_mode: mode = "" } = await live.globals("VARIABLES", [
    "sql_require_primary_key",
    "pxc_strict_mode",
  ]);
  if (required !== "ON") return;
  if (STRICT.includes(mode)) {
    throw new Refusal(
      "TableUnsupported",
      `pxc_strict_mode=${mode} allows no table without a primary key, such as ${firstFew(keyless)}. Run SET GLOBAL pxc_strict_mode = PERMISSIVE on the members for the time of the restore, and create it again.`,
    );
  }
  await live.query("SET SESSION sql_require_primary_key = OFF");
}
