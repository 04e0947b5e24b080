import { isDeepStrictEqual } from "node:util";
import type { Query } from "../engines/postgres/session.ts";

interface Member {
  /** As GRANT takes it. */
  target: string;
  /** `target` without a function's arguments, which an update may change. */
  name: string;
  /** Somebody has changed its grants since the extension made it. */
  changed: boolean;
  grants: { privilege: string; grantee: string; grantable: boolean }[];
}

const MEMBERS = `
  WITH member AS (
    SELECT tableoid, oid, 'TABLE ' || oid::regclass AS target, relacl AS acl, relowner AS owner,
      CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char" AS kind FROM pg_class
    UNION ALL SELECT tableoid, oid, 'ROUTINE ' || oid::regprocedure, proacl, proowner, 'f' FROM pg_proc)
  SELECT target, regexp_replace(target, '\\(.*\\)$', '') AS name, acl IS DISTINCT FROM initprivs AS changed,
    (SELECT coalesce(jsonb_agg(jsonb_build_object('privilege', privilege_type, 'grantable', is_grantable,
        'grantee', CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)), '[]')
      FROM aclexplode(coalesce(acl, acldefault(kind, owner))) WHERE grantee <> owner) AS grants
  FROM member m JOIN pg_depend d ON d.classid = m.tableoid AND d.objid = m.oid AND deptype = 'e'
    JOIN pg_extension e ON e.oid = d.refobjid AND quote_ident(extname) = $1
    LEFT JOIN pg_init_privs i ON i.classoid = m.tableoid AND i.objoid = m.oid AND i.objsubid = 0`;

// Users' event triggers would run under the script's own search path, where many fail. The setting for them came with 17.
const WITHOUT_EVENT_TRIGGERS = `SELECT CASE WHEN current_setting('server_version_num')::int >= 170000
  THEN set_config('event_triggers', 'off', true) ELSE set_config('session_replication_role', 'replica', true) END`;

/** An update may make a view or a function anew, with the extension's own grants. Those that users set are put back. */
export async function updateExtension(query: Query, extension: string): Promise<void> {
  await query("BEGIN");
  try {
    await query(WITHOUT_EVENT_TRIGGERS);
    const before = await query<Member>(MEMBERS, [extension]);
    await query(`ALTER EXTENSION ${extension} UPDATE`);
    const after = await query<Member>(MEMBERS, [extension]);
    for (const statement of after.flatMap((member) => regrant(member, before))) await query(statement);
    await query("COMMIT");
  } catch (error) {
    await query("ROLLBACK").catch(() => {});
    throw error;
  }
}

function regrant({ target, name, grants }: Member, before: Member[]): string[] {
  const was = before.find((old) => old.target === target) ?? before.find((old) => old.name === name && old.changed);
  if (!was?.changed || isDeepStrictEqual(was.grants, grants)) return [];
  return [
    ...grants.map(({ grantee }) => `REVOKE ALL ON ${target} FROM ${grantee} CASCADE`),
    ...was.grants.map(
      (it) => `GRANT ${it.privilege} ON ${target} TO ${it.grantee}${it.grantable ? " WITH GRANT OPTION" : ""}`,
    ),
  ];
}
