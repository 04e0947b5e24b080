import { moreToBringBack } from "../../../../../shared/engines/mysql/privileges.ts";
import { quoteName } from "../../../../../shared/engines/mysql/table-name.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { firstFew } from "../../../../../shared/format.ts";
import { isDeclaredSafe } from "./definition-text.ts";
import { isRoutine, isSameDefinition, showObject } from "./definitions.ts";
import { GRANT_OPTION } from "./grants.ts";
import type { LiveServer } from "./live-server.ts";
import { type Plan, type Ties, tiesOf } from "./plan.ts";

type Intent = Omit<Plan, "result">;

/** Refuses, with the GRANT that mends it, unless the account may do all that the plan holds. */
export async function checkRights({ session, mariadb }: LiveServer, plan: Intent, outgoing?: Ties): Promise<void> {
  const { keys, triggers } = tiesOf(plan);
  const objects = [
    ...plan.schemas.flatMap(({ objects, former }) => [...objects, ...former]),
    ...triggers,
    ...(outgoing?.triggers ?? []),
  ];
  const needed = moreToBringBack(mariadb, {
    keys: keys.length > 0,
    triggers: triggers.length > 0,
    views: objects.some(({ kind }) => kind === "VIEW"),
    routines: objects.some(isRoutine),
    definers: objects.some(({ kind }) => kind !== "SEQUENCE"),
    replace: plan.replace,
  });
  const passedOn = plan.grants.length > 0 ? [...plan.grants.map(({ privilege }) => privilege), GRANT_OPTION] : [];

  // SHOW GRANTS also has what the account's roles give.
  const lines = (await session.query("SHOW GRANTS")).map((row) => Object.values(row)[0] ?? "");
  const held = lines.flatMap((line) => {
    const [, list] = /^GRANT ([A-Z_, ]+) ON \*\.\* TO /.exec(line) ?? [];
    // The option that stands beside MySQL's dynamic privileges is theirs alone.
    const option = list && !list.includes("_") && / WITH GRANT OPTION\b/.test(line);
    return [...(list?.split(/, ?/) ?? []), ...(option ? [GRANT_OPTION] : [])];
  });
  const missing = [...new Set([...needed, ...passedOn])].filter(
    (privilege) => !held.includes(privilege) && (privilege === GRANT_OPTION || !held.includes("ALL PRIVILEGES")),
  );
  if (missing.length === 0) return;
  const [, user = "", host = ""] = /^(.*)@(.*?)$/s.exec(await session.value("SELECT CURRENT_USER()")) ?? [];
  const other = plan.replace ? "" : " A table under another name needs none of them.";
  throw new Refusal(
    "PrivilegeMissing",
    `${user} lacks privileges that this restore needs. Run this, and create the restore again: GRANT ${missing.join(", ")} ON *.* TO ${quoteName(user)}@${quoteName(host)};${other}`,
  );
}

/** Whatever the account's privileges, the server would refuse these functions. */
export async function checkFunctions({ session }: LiveServer, { schemas }: Intent): Promise<void> {
  const unsafe = schemas.flatMap(({ objects, former }) =>
    objects.filter(
      (one) => one.kind === "FUNCTION" && !isDeclaredSafe(one) && !former.some((other) => isSameDefinition(one, other)),
    ),
  );
  if (unsafe.length === 0) return;
  if ((await session.value("SELECT @@log_bin AND NOT @@log_bin_trust_function_creators")) !== "1") return;
  throw new Refusal(
    "TableUnsupported",
    `The server takes no function that is not declared DETERMINISTIC, NO SQL or READS SQL DATA, such as ${firstFew(unsafe.map(showObject))}. Run SET GLOBAL log_bin_trust_function_creators = ON for the time of the restore, and create it again.`,
  );
}
