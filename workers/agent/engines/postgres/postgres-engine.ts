import { formatLsn } from "../../../../shared/engines/postgres/lsn.ts";
import { refuseOtherMajor } from "../../../../shared/engines/postgres/major-version.ts";
import { findWalEnd, readWalRoute } from "../../../../shared/engines/postgres/wal-route.ts";
import { Refusal } from "../../../../shared/errors.ts";
import type { Engine } from "../engine.ts";
import { catchUpWal } from "./archive/follow.ts";
import { withReadOnlyCopy } from "./preview/read-only-copy.ts";
import { buildCopy, finishCopy, rollOn } from "./restore/build-copy.ts";
import { stoppedFiles } from "./restore/stopped-files.ts";
import { PostgresWorkspace } from "./restore/workspace.ts";
import { flushCommits, withPrimary } from "./server/primary.ts";
export const postgresEngine: Engine = {
  workspace: (owner, context) => new PostgresWorkspace(owner, context),
  async admission(_, { replicated }) {
    return ({ engine, version, settings, safety }) => {
      const refuse = (why: string): Refusal => new Refusal("IncompatibleVersion", why);
      if (engine !== "postgres")
        throw refuse(
          `The backup is of ${engine} ${version}, and this database is PostgreSQL. Use one of its own backups.`,
        );
      if (!safety && !settings.system_identifier)
        throw refuse("That is a part of an upgrade's snapshot. `refloat upgrade --undo` brings it back.");
      refuseOtherMajor(version, replicated?.version);
    };
  },
  buildCopy,
  rollOn,
  finishCopy,
  async *readLog(replay) {
    yield* readWalRoute(replay, (await findWalEnd(replay)).lsn);
  },
  startCommand: (dir) => ["postgres", "-D", dir],
  fileSettings: ({ superuser = "postgres" }) => ({ superuser }),
  withReadOnlyCopy,
  server: {
    readEnd: (access, context) =>
      withPrimary(access, context, async ({ session, timeline }) => ({
        server: timeline.id,
        position: formatLsn((await flushCommits(session)).lsn),
      })),
    catchUp: catchUpWal,
  },
  files: stoppedFiles,
};
