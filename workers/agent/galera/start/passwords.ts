import {
  accountsOf,
  LITERAL_MODE,
  SYSTEM_USERS,
  type SystemUser,
  sqlText,
} from "../../../../shared/engines/mysql/system-users.ts";
import type { Session } from "../../engines/mysql/server/session.ts";
import { alsoKey } from "../../protocol/member-settings.ts";
import type { Vendor } from "../flavours.ts";
import type { Files } from "./mounted.ts";

/** The passwords that an account accepts, the one in effect first. */
export function passwordsOf(files: Files, user: SystemUser): string[] {
  return [files[user], files[alsoKey(user)]].filter((password): password is string => Boolean(password));
}

/** Makes an account accept exactly these one or two passwords. If it accepted the first, it does so throughout. */
export function passwordStatements(vendor: Vendor, account: string, passwords: string[]): string[] {
  const [first, second] = passwords.map(sqlText);
  const alter = `ALTER USER ${account}`;
  if (vendor === "mariadb") {
    const methods = [first, second].map((text) => `mysql_native_password USING PASSWORD(${text})`);
    return [second ? `${alter} IDENTIFIED VIA ${methods.join(" OR ")}` : `${alter} IDENTIFIED BY ${first}`];
  }
  return [
    `${alter} IDENTIFIED BY ${first}`,
    second ? `${alter} IDENTIFIED BY ${second} RETAIN CURRENT PASSWORD` : `${alter} DISCARD OLD PASSWORD`,
  ];
}

/** Changes the accounts whose passwords differ from those `before`. The session must not log or replicate. */
export async function applyPasswords(session: Session, vendor: Vendor, files: Files, before: Files): Promise<void> {
  for (const sql of LITERAL_MODE) await session.query(sql);
  for (const user of SYSTEM_USERS) {
    const [wanted, had] = [passwordsOf(files, user), passwordsOf(before, user)];
    const isSame = wanted.length === had.length && wanted.every((password) => had.includes(password));
    if (isSame || wanted.length === 0) continue;
    for (const sql of accountsOf(user).flatMap((account) => passwordStatements(vendor, account, wanted)))
      await session.query(sql);
  }
}
