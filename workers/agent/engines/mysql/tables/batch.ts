import { quoteTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import type { Session } from "../server/session.ts";
import { PLAIN_MODE } from "./copy-table.ts";

/** Text is sent as UTF-8, and a Buffer as it is. */
export type Statement = string | Buffer;

/** Undoes what a definition's own settings do to the session. */
export const PLAIN_SETTINGS = `SET NAMES utf8mb4, ${PLAIN_MODE}, time_zone = '+00:00'`;

const SEMICOLON = 0x3b;

/**
 * Sends statements in one packet, on a session that allows that. The server runs them up to the first error even if
 * this process dies meanwhile, and keeps the session's locks until then. So a kill never leaves half of a batch.
 */
export async function sendBatch(session: Session, statements: readonly Statement[]): Promise<void> {
  if (statements.length === 0) return;
  const all = [PLAIN_SETTINGS, ...statements].map((statement) => Buffer.from(statement));
  const parts = all.flatMap((statement, at) => {
    // MySQL may keep a definition's semicolon as part of it, and does so again if another statement follows.
    const close = statement.at(-1) === SEMICOLON ? "DO 0" : "";
    // A definition may also end in a comment that runs to the end of its line.
    return [statement, Buffer.from(at < all.length - 1 ? `${close}\n;` : close)];
  });
  await session.run(Buffer.concat(parts));
}

export type Move = [from: TableName, to: TableName];

/** One statement for all the moves, or none without any. */
export function renaming(moves: readonly Move[]): string[] {
  const list = moves.map(([from, to]) => `${quoteTable(from)} TO ${quoteTable(to)}`);
  return list.length > 0 ? [`RENAME TABLE ${list.join(", ")}`] : [];
}
