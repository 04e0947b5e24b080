import { posix } from "node:path";
import { POSTGRES_LAYOUT } from "../../../shared/database/readers/postgres-container.ts";
import { type ProtectedSet, serverContainer } from "../../../shared/database/readers/protected-set.ts";
import type { ReadSecret, SecretRef } from "../../../shared/kube/secret-ref.ts";
import type { Connection } from "../../../shared/resources/policy/connection.ts";
import type { Access } from "../../../workers/agent/engines/access.ts";
import { connectPrimary } from "../../../workers/agent/engines/postgres/server/primary.ts";
import { Session } from "../../../workers/agent/engines/postgres/server/session.ts";
import { remark } from "../terminal/output.ts";
import { counted } from "../terminal/text.ts";
import { findAuthority } from "./find-authority.ts";
/** What a look at the servers has found. */
export interface Checkup {
  /** A sentence for each thing that a restore would lack. */
  problems: string[];
  /** What the policy has to say, since the StatefulSet does not show it. */
  connection: Connection;
}

const FACTS = `SELECT current_setting('data_directory') AS folder, current_setting('ssl')::bool AS ssl, current_setting('ssl_cert_file') AS cert,
  current_setting('ssl_ca_file') AS ca, current_setting('data_checksums')::bool AS checksums, current_setting('max_slot_wal_keep_size') = '-1' AS unbounded,
  EXISTS (SELECT FROM pg_replication_slots WHERE slot_type = 'logical') AS logical`;

interface Facts
  extends Record<"ssl" | "checksums" | "unbounded" | "logical", boolean>,
    Record<"folder" | "cert" | "ca", string> {}

export async function checkPostgres(
  database: ProtectedSet,
  access: Access,
  replicas: number,
  readSecret: ReadSecret,
): Promise<Checkup> {
  const { session, version } = await connectPrimary(access, readSecret);
  try {
    const { address } = session;
    remark(
      `${address.name} runs PostgreSQL ${version}${replicas > 0 ? `, and is the primary of ${counted(replicas, "replica")}` : ""}.`,
    );
    const { folder, ssl, cert, ca, checksums, unbounded, logical } = await session.row<Facts>(FACTS);
    (await session.replication()).close();
    const vouches = async (authority: SecretRef): Promise<void> =>
      (await Session.open(address, { ...access, authority }, readSecret)).close();
    const files = { ca: ca && posix.resolve(folder, ca), cert: posix.resolve(folder, cert) };
    const problems = [
      database.replicated.notInPlace,
      !checksums &&
        "The database has no page checksums, so a backup cannot tell a damaged page. Drills still check its tables.",
      unbounded &&
        logical &&
        !database.archive.hold?.given &&
        "A bound on WAL would apply to its logical slots too, so none is kept while the archiver is down, and that may leave a gap. To set one, give spec.archive.maxWalSize.",
    ].filter((problem) => typeof problem === "string");
    const isElsewhere = POSTGRES_LAYOUT.dataFolder(serverContainer(database), database.connection) !== folder;
    const authoritySecret = ssl && !access.authority ? await findAuthority(database, files, vouches) : undefined;
    return { problems, connection: { authoritySecret, dataFolder: isElsewhere ? folder : undefined } };
  } finally {
    session.close();
  }
}
