import { codeOf } from "../../errors.ts";

/** Opens a MySQL connection again, with unchecked TLS, if the server has `require_secure_transport` on. */
export function withTlsIfRequired<T>(open: (tls: { ssl?: { rejectUnauthorized: false } }) => Promise<T>): Promise<T> {
  return open({}).catch((error: unknown) => {
    if (codeOf(error) !== "ER_SECURE_TRANSPORT_REQUIRED") throw error;
    return open({ ssl: { rejectUnauthorized: false } });
  });
}
