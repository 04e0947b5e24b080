import { readFile } from "node:fs/promises";
import { codeOf, messageOf } from "../../../../shared/errors.ts";
import { Session } from "../../engines/mysql/server/session.ts";
import type { Channel, Source } from "../../protocol/member-settings.ts";
import { galeraStatus } from "../galera-server.ts";
import { type Offer, REPLICATION_USER } from "./dialects.ts";

const TIMEOUT_MS = 5000;
const GALERA = ["wsrep_cluster_status", "wsrep_local_state", "wsrep_ready", "wsrep_cluster_state_uuid"];

export function showSource({ host, port }: Source): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}

/** Signs in as the channel would. A Galera member cut off from its cluster answers, but gets no new transactions. */
export async function probe(channel: Channel, source: Source, passwords: string[]): Promise<Offer> {
  let open: Session | undefined;
  try {
    const { session, ...login } = await signIn(channel, source, passwords);
    open = session;
    const status = await session.globals("STATUS", GALERA, TIMEOUT_MS);
    const history = status.wsrep_cluster_state_uuid || undefined;
    if (history && !galeraStatus(status, "").ready) throw new Error("it is not synced with its cluster");
    const variables = await session.globals("VARIABLES", ["wsrep_gtid_domain_id", "gtid_binlog_pos"], TIMEOUT_MS);
    session.close();
    return { source, ...login, history, domain: variables.wsrep_gtid_domain_id, position: variables.gtid_binlog_pos };
  } catch (error) {
    open?.destroy();
    const denied = codeOf(error) === "ER_ACCESS_DENIED_ERROR";
    const mend = `it refused the password. Key ${REPLICATION_USER} must be the same in both clusters' users Secrets`;
    throw new Error(`${showSource(source)}: ${denied ? mend : messageOf(error)}`);
  }
}

/** Without `ssl`, TLS is still used where the source offers it, unchecked. */
async function signIn(
  channel: Channel,
  source: Source,
  [password = "", ...others]: string[],
): Promise<{ session: Session; password: string; tls: boolean }> {
  const login = { ...source, user: REPLICATION_USER, password, connectTimeout: TIMEOUT_MS };
  const ssl = channel.ssl
    ? { ca: await readFile(channel.ca ?? "", "utf8"), verifyIdentity: !channel.sslSkipVerify }
    : { rejectUnauthorized: false };
  try {
    return await Session.open({ ...login, ssl }).then(
      (session) => ({ session, password, tls: true }),
      async (error) => {
        if (channel.ssl || codeOf(error) !== "HANDSHAKE_NO_SSL_SUPPORT") throw error;
        return { session: await Session.open(login), password, tls: false };
      },
    );
  } catch (error) {
    if (others.length === 0 || codeOf(error) !== "ER_ACCESS_DENIED_ERROR") throw error;
    return signIn(channel, source, others);
  }
}
