import { readControlFile } from "../engines/postgres/control-file.ts";
import { requireStopped, withPrivateServer } from "../engines/postgres/private-server.ts";
import { type Endpoint, loginOf } from "../engines/postgres/session.ts";
import { keepUnloggedFiles } from "../engines/postgres/unlogged-files.ts";
import type { AgentContext } from "../protocol/protocol.ts";
import { siteOf, type UpgradeInput } from "./site.ts";
import { unbarOldFolder } from "./volume/old-folder.ts";

/** Reaches the old version: the member while it serves, else a private server on its folder. */
export async function withOldServer<T>(
  input: UpgradeInput,
  context: AgentContext,
  use: (endpoint: Endpoint) => Promise<T>,
): Promise<T> {
  const login = await loginOf(input, context);
  if (input.server) return use({ ...input.server, ...login });
  await settleOldFolder(input, context);
  return withPrivateServer(siteOf(input, context).old, { login, signal: context.signal }, use);
}

/** Leaves the stopped old folder cleanly shut down, also after its server was killed. */
export async function settleOldFolder(input: UpgradeInput, context: AgentContext): Promise<void> {
  const site = siteOf(input, context);
  await requireStopped(site.old);
  await unbarOldFolder(site);
  if (!(await readControlFile(site.old)).cleanlyShutDown) {
    await withPrivateServer(site.old, { login: await loginOf(input, context), signal: context.signal }, async () => {});
  }
  await keepUnloggedFiles(site);
}
