import { writeFile } from "node:fs/promises";
import { SYSTEM_USERS } from "../../../../shared/engines/mysql/system-users.ts";
import { timelineStartSql } from "../../engines/mysql/server/timeline-start.ts";
import { USUAL_IDENTITY } from "../../protocol/member-identity.ts";
import type { MemberInput } from "../../protocol/member-report.ts";
import type { MemberLog } from "../member-log.ts";
import { askMembers, type Peer } from "../peers.ts";
import { Replicator, replicationOrder } from "../replication/replicator.ts";
import { type Mounts, Upkeep } from "../upkeep.ts";
import { passwordsOf } from "./passwords.ts";
import { OPTION_FILE } from "./prepare-start.ts";
import { accountsFile, optionFile, type ServerSettings } from "./server-files.ts";
import { installTls, tlsMode } from "./tls-files.ts";

export const ACCOUNTS_FILE = "/tmp/accounts.sql";

export interface ServerRun {
  identity: number;
  replicator: Replicator;
  upkeep: Upkeep;
}

/** Writes the server's files from what is mounted now. There are no `peers` for the member that starts the cluster. */
export async function prepareRun(
  member: { input: MemberInput; settings: ServerSettings; mounts: Mounts; log: MemberLog },
  peers: Peer[],
): Promise<ServerRun> {
  const { input, mounts, log } = member;
  const [passwords, tls] = [await mounts.passwords(), await mounts.tls()];
  const order = replicationOrder(await mounts.replication());
  // Each member numbers the cluster's transactions itself, so a running cluster cannot change its identity.
  const identity = (peers[0] ?? order)?.identity ?? USUAL_IDENTITY;
  const readOnly = Boolean(order?.channels.length);
  const settings: ServerSettings = { ...member.settings, tls: tlsMode(tls), identity, replica: order && { readOnly } };

  log.hide(SYSTEM_USERS.flatMap((user) => passwordsOf(passwords, user)));
  if (settings.tls) await installTls(tls);
  await writeFile(OPTION_FILE, optionFile(settings), { mode: 0o600 });
  const startupSql = accountsFile(settings, passwords) + (await timelineStartSql(settings.dataDir, identity));
  await writeFile(ACCOUNTS_FILE, startupSql, { mode: 0o600 });

  const replicator = new Replicator({
    name: settings.name,
    vendor: settings.installation.flavour.vendor,
    identity,
    readOnly,
    async askPeers() {
      const others = (await askMembers(input)).filter(({ address }) => address !== settings.address);
      return others.map(({ replicating }) => Boolean(replicating));
    },
  });
  return { identity, replicator, upkeep: new Upkeep(settings, mounts, tls, replicator, log) };
}
