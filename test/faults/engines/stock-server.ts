import type { Connection } from "mysql2/promise";
import { poll } from "../../../infra/stack/poll.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { Program } from "../../../shared/process/run-program.ts";
import type { Row } from "../checks/rows.ts";

export async function query<T = Row>(connection: Connection, sql: string) {
  return (await connection.query({ sql, rowsAsArray: true }))[0] as T[];
}

export async function whileRunning<T>({ child, ended, errors }: Program, stop: NodeJS.Signals, read: () => Promise<T>) {
  try {
    return await poll("a server on the copy to answer", () => {
      if (child.exitCode === null && child.signalCode === null) return read();
      throw new Refusal("CopyWillNotStart", `No server starts on the copy: ${errors().slice(-1500)}`);
    });
  } finally {
    child.kill(stop);
    await ended.catch(() => {});
  }
}
