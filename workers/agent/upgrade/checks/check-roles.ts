import { abridged } from "../../../../shared/format.ts";
import type { Finding } from "../../../../shared/resources/operations/rehearsal.ts";
import { type Endpoint, namesOf, queryServer } from "../../engines/postgres/session.ts";
import { about, warning } from "../../protocol/findings.ts";
import { crosses, type Versions } from "../site.ts";

/** From this version on, CREATEROLE reaches only the roles that it holds ADMIN on. */
const NARROWS_CREATEROLE = 16;
const DEPRECATES_MD5 = 18;

// A role that is a member of its manager cannot also be granted to it.
const MANAGED = `
  SELECT quote_ident(m.rolname) AS manager, g.member IS NOT NULL AS member, array_agg(quote_ident(r.rolname) ORDER BY r.rolname) AS roles
  FROM pg_roles m CROSS JOIN pg_roles r LEFT JOIN pg_auth_members g ON g.roleid = r.oid AND g.member = m.oid
  WHERE m.rolcreaterole AND NOT m.rolsuper AND NOT r.rolsuper AND r.rolname !~ '^pg_'
    AND NOT pg_has_role(r.oid, m.oid, 'MEMBER') AND g.admin_option IS NOT TRUE
  GROUP BY 1, 2 ORDER BY 1, 2`;
const MD5 = "SELECT quote_ident(rolname) AS name FROM pg_authid WHERE rolpassword LIKE 'md5%' ORDER BY 1";

export async function checkRoles(old: Endpoint, versions: Versions): Promise<Finding[]> {
  const managed = crosses(versions, NARROWS_CREATEROLE)
    ? await queryServer<{ manager: string; member: boolean; roles: string[] }>(old, MANAGED)
    : [];
  // A manager that is no member of a role yet gets ADMIN on it, and none of its privileges.
  const grants = managed.map(
    ({ manager, member, roles }) =>
      `GRANT ${roles.join(", ")} TO ${manager} WITH ADMIN TRUE${member ? "" : ", INHERIT FALSE, SET FALSE"};`,
  );
  const hashed = versions.to >= DEPRECATES_MD5 ? namesOf(await queryServer(old, MD5)) : [];
  return [
    ...about([...new Set(managed.map(({ manager }) => manager))], (names) =>
      warning(
        "Roles",
        `On PostgreSQL ${versions.to}, CREATEROLE no longer lets ${names} alter, drop or grant the roles that exist.`,
        `For those that it should manage, run afterwards: ${abridged(grants.join(" "), 3000)}`,
      ),
    ),
    ...about(hashed, (names) =>
      warning(
        "Roles",
        `PostgreSQL ${versions.to} deprecates md5 passwords, which these roles have: ${names}.`,
        `Set each again: SET password_encryption = 'scram-sha-256'; ALTER ROLE ${hashed[0]} PASSWORD '…';`,
      ),
    ),
  ];
}
