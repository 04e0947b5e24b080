import { quoteName, quoteTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import type { Session } from "../server/session.ts";
import type { StoredObject } from "./definitions.ts";

/** One privilege of one account or role. */
export interface Grant {
  user: string;
  host: string;
  privilege: string;
  column?: string;
  /** As GRANT takes it. */
  on: string;
}

type Listed = {
  grantee: string;
  privilege: string;
  grantable: string;
  schema: string;
  table?: string;
  column?: string;
};

const LISTED = "grantee AS grantee, privilege_type AS privilege, is_grantable AS grantable, table_schema AS `schema`";
export const GRANT_OPTION = "GRANT OPTION";

/** The grants on a schema itself, and on its tables, columns and routines. */
export async function grantsIn(session: Session, schema: string): Promise<Grant[]> {
  const list = (level: string, more: string): Promise<Listed[]> =>
    session.query<Listed>(`SELECT ${LISTED}${more} FROM information_schema.${level}_privileges`);
  const rows = [
    // A schema's name in a grant is a pattern, in which a backslash makes a wildcard literal.
    ...(await list("schema", "")).filter((row) => row.schema.replace(/\\(.)/g, "$1") === schema),
    ...[
      ...(await list("table", ", table_name AS `table`")),
      ...(await list("column", ", table_name AS `table`, column_name AS `column`")),
    ].filter((row) => row.schema === schema),
  ];
  const grants = rows.flatMap(({ grantee, privilege, grantable, table, column, ...row }): Grant[] => {
    const [, user = "", host = ""] = /^'(.*)'@'(.*?)'$/s.exec(grantee) ?? [];
    const on = table ? quoteTable({ schema, table }) : `${quoteName(row.schema)}.*`;
    const common = { user, host, on };
    return [
      ...(privilege === "USAGE" ? [] : [{ ...common, privilege, column }]),
      ...(grantable === "YES" ? [{ ...common, privilege: GRANT_OPTION }] : []),
    ];
  });
  return [...new Map([...grants, ...(await routineGrants(session, schema))].map((one) => [idOf(one), one])).values()];
}

async function routineGrants(session: Session, schema: string): Promise<Grant[]> {
  const rows = await session.query<{ user: string; host: string; name: string; kind: string; privileges: string }>(
    "SELECT user AS user, host AS host, routine_name AS name, routine_type AS kind, proc_priv AS privileges FROM mysql.procs_priv WHERE db = ?",
    [schema],
  );
  return rows.flatMap(({ user, host, name, kind, privileges }) => {
    const on = routineTarget(kind, { schema, table: name });
    return (privileges.toUpperCase().match(/[^,]+/g) ?? []).map((privilege) => ({
      user,
      host,
      on,
      privilege: privilege === "GRANT" ? GRANT_OPTION : privilege,
    }));
  });
}

/** A routine as `Grant.on` has it. Its name has no case. */
function routineTarget(kind: string, { schema, table }: TableName): string {
  return `${kind} ${quoteTable({ schema, table: table.toLowerCase() })}`;
}

export function isGrantOn({ on }: Grant, { kind, schema, name }: StoredObject): boolean {
  return on === routineTarget(kind, { schema, table: name });
}

function idOf({ user, host, privilege, column, on }: Grant): string {
  return JSON.stringify([user, host, privilege, column?.toLowerCase(), on]);
}

/** Those of `wanted` that are not among `present`, and whose account exists. */
export async function lacking(live: Session, wanted: readonly Grant[], present: readonly Grant[]): Promise<Grant[]> {
  const ids = new Set(present.map(idOf));
  const accounts = await live.query<{ user: string; host: string }>(
    "SELECT user AS user, host AS host FROM mysql.user",
  );
  return wanted.filter(
    (grant) => !ids.has(idOf(grant)) && accounts.some(({ user, host }) => user === grant.user && host === grant.host),
  );
}

/** One statement for each account and object. MariaDB's roles have no host. */
export function granting(grants: readonly Grant[]): string[] {
  const groups = new Map<string, string[]>();
  for (const { user, host, privilege, column, on } of grants) {
    const target = `ON ${on} TO ${[user, ...(host ? [host] : [])].map(quoteName).join("@")}`;
    groups.set(target, [...(groups.get(target) ?? []), column ? `${privilege} (${quoteName(column)})` : privilege]);
  }
  return [...groups].map(([target, privileges]) => `GRANT ${privileges.join(", ")} ${target}`);
}
