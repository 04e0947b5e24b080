import { mkdir, symlink } from "node:fs/promises";
import { join } from "node:path";
import { formatBytes, formatTime } from "../../../../shared/format.ts";
import { lockDown } from "../../engines/postgres/preview/lock-down.ts";
import { serveReadOnly } from "../../engines/postgres/preview/read-only-copy.ts";
import {
  PRIVATE_PORT,
  stopStrayServer,
  withPrivateServer,
  withSocketDir,
} from "../../engines/postgres/private-server.ts";
import { withoutConfiguration } from "../../engines/postgres/restore/copy-server.ts";
import { withSession } from "../../engines/postgres/session.ts";
import { type Caller, serveUntilIdle } from "../../preview/serve-until-idle.ts";
import type { AgentContext } from "../../protocol/protocol.ts";
import { siteOf, type UpgradeInput } from "../site.ts";
import { copyFolder } from "./copy-folder.ts";
import { followerSocketOf } from "./subscribe.ts";

/** Serves a read-only copy of a held upgrade's copy. That one is to be the database, so no user's query may run on it. */
export async function previewUpgrade(input: UpgradeInput & Caller, context: AgentContext): Promise<void> {
  const { signal, report } = context;
  const site = siteOf(input, context);
  const work = (...names: string[]): string => join(context.setting("scratchDir"), "upgrade", ...names);
  const folder = { ...site.staged, path: work("data") };
  const login = { user: input.user };
  await stopStrayServer(folder);
  await mkdir(work(), { recursive: true, mode: 0o700 });
  await withSocketDir(async (dir) => {
    // A socket's whole path must be short.
    const server = { ...login, host: join(dir, "follower"), port: PRIVATE_PORT };
    await symlink(followerSocketOf(site), server.host);
    await withSession(server, "postgres", async (query) => {
      await query("SELECT pg_create_physical_replication_slot('preview_' || pg_backend_pid(), true, true)");
      await copyFolder({
        site: { ...site, old: site.staged, work },
        server,
        target: folder,
        placeOf: async ({ oid }) => work(`tablespace-${oid}`),
        signal,
        onProgress: (bytes) => report({ message: `Copied ${formatBytes(bytes)} of the upgraded files.` }),
      });
    });
  });
  const message = `The read-only copy is open, on PostgreSQL ${input.to}, with the data of ${formatTime(new Date())}.`;
  await withoutConfiguration(folder, async (plain) => {
    const settings = { ...plain, archive_mode: "off" };
    await withPrivateServer(folder, { login, signal, settings }, lockDown);
    await serveReadOnly(folder, { settings, signal, scratch: work() }, (server) =>
      serveUntilIdle(server, input, signal, (listening) => report({ message, listening })),
    );
  });
}
