export const SANDBOX_IMAGE = "refloat-test/sandbox:1";
/** Debian's MariaDB 10.11 with Galera. It has no entrypoint, and runs as any user. */
export const GALERA_IMAGE = "refloat-test/mariadb-galera:10.11";
/** Debian's HAProxy 2.6, with no entrypoint. */
export const HAPROXY_IMAGE = "refloat-test/haproxy:2.6";
export const VALKEY_IMAGE = "refloat-test/valkey:1";
/** One version in /usr/pgsql-NN, and on PATH. It has nss_wrapper, no entrypoint and no user named postgres. */
export const postgresImage = (version: number): string => `refloat-test/postgres:${version}`;
/** The same with both 14 and 18, and neither on PATH. */
export const POSTGRES_UPGRADE_IMAGE = "refloat-test/postgres-upgrade:14-18";
