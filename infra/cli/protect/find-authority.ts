import { posix } from "node:path";
import { mysqlContainer, secretAt } from "../../../shared/database/readers/mysql-container.ts";
import type { MysqlSet } from "../../../shared/database/readers/mysql-set.ts";
import type { ReadSecret } from "../../../shared/kube/secret-ref.ts";
import type { Container, KeySelector } from "../../../shared/resources/workloads.ts";
import type { Connected } from "../../../workers/agent/engines/mysql/server/roles.ts";
import { type Access, connect, isCertificateRefusal } from "../../../workers/agent/engines/mysql/server/session.ts";
/**
 * The mounted Secret that vouches for the certificate which the server shows, wherever its options are written.
 * A problem is a certificate that the server was given, and that no such Secret vouches for.
 */
export async function findAuthority(
  database: MysqlSet,
  { address, session }: Connected,
  access: Access,
  readSecret: ReadSecret,
): Promise<{ authoritySecret?: KeySelector; problem?: string }> {
  const { ssl_ca: ca, ssl_cert: cert } = await session.globals("VARIABLES", ["ssl_ca", "ssl_cert"]);
  // A certificate that the server made for itself has a path inside its data folder, and changes with a restore.
  if (access.authority || !session.certificate || !cert || !posix.isAbsolute(cert)) return {};
  const container = mysqlContainer(database.source, database.connection) as Container;
  for (const file of [ca, posix.join(posix.dirname(cert), "ca.crt"), cert]) {
    const authoritySecret = file ? secretAt(database.source, container, file) : undefined;
    if (!authoritySecret) continue;
    const authority = { secretName: authoritySecret.name, secretKey: authoritySecret.key, optional: true };
    try {
      (await connect(address, { ...access, authority }, readSecret)).close();
      return { authoritySecret };
    } catch (error) {
      if (!isCertificateRefusal(error)) throw error;
    }
  }
  const mend = "Put its authority in a Secret, and name that in spec.connection.authoritySecret of the BackupPolicy.";
  return { problem: `No Secret that the server mounts vouches for ${cert}, so tasks cannot check it. ${mend}` };
}
