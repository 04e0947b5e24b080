import { createHash } from "node:crypto";
import { sqlText } from "../../../../../shared/engines/mysql/system-users.ts";
import type { Session } from "../server/session.ts";

/** Grants are recorded in the database itself, so that a restore brings back the record that fits its accounts. */
const TABLE = "mysql.refloat_grants";
const COLUMNS = ["name", "host", "db", "privilege"] as const;

/** One privilege that Refloat gave an account. `db` is empty for a global one, and `privilege` for the account itself. */
export type Grant = Record<(typeof COLUMNS)[number], string>;

/**
 * What `spec.users` has given, and so all that Refloat may take away. Each row is one cluster's: a promoted replica,
 * or a cluster made from another's backup, keeps the accounts that it has never listed.
 */
export class Granted {
  readonly #session: Session;
  readonly #cluster: string;

  constructor(session: Session, clusterUid: string) {
    this.#session = session;
    this.#cluster = sqlText(clusterUid);
  }

  async read(): Promise<Grant[]> {
    const columns = COLUMNS.map((column) => `${column} VARBINARY(512) NOT NULL`);
    await this.#session.query(
      `CREATE TABLE IF NOT EXISTS ${TABLE} (id BINARY(64) PRIMARY KEY, ${columns}, cluster VARBINARY(64) NOT NULL) ENGINE=InnoDB`,
    );
    return this.#session.query<Grant>(`SELECT ${COLUMNS} FROM ${TABLE} WHERE cluster = ${this.#cluster}`);
  }

  async add(grants: Grant[]): Promise<void> {
    const rows = grants.map((grant) => {
      const values = COLUMNS.map((column) => grant[column]);
      // The four columns together are too long a key for InnoDB's smaller pages.
      const id = createHash("sha256").update(JSON.stringify(values)).digest("hex");
      return `(${[id, ...values].map((value) => sqlText(value))}, ${this.#cluster})`;
    });
    await this.#session.query(`REPLACE INTO ${TABLE} (id, ${COLUMNS}, cluster) VALUES ${rows}`);
  }

  /** Without a privilege, every row of the account. */
  async remove(grant: Grant | Pick<Grant, "name" | "host">): Promise<void> {
    const given: Partial<Grant> = grant;
    const matches = COLUMNS.flatMap((column) =>
      given[column] === undefined ? [] : `${column} = ${sqlText(given[column])}`,
    );
    await this.#session.query(`DELETE FROM ${TABLE} WHERE ${matches.join(" AND ")}`);
  }
}
