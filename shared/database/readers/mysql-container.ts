import type { Connection } from "../../resources/policy/connection.ts";
import type { Container, KeySelector, StatefulSet } from "../../resources/workloads.ts";
import { type AccountVariables, optionOf, plainValue, type ServerLayout, secretAt } from "./server-container.ts";
import { tidyPath } from "./stateful-set.ts";

/* How the official and Bitnami's images and charts lay a MySQL or MariaDB out. */

const spellings = (...names: string[]): string[] => names.flatMap((name) => [`MARIADB_${name}`, `MYSQL_${name}`]);

const ACCOUNT_VARIABLES: AccountVariables[] = [
  { user: "root", password: spellings("ROOT_PASSWORD", "MASTER_ROOT_PASSWORD") },
  { user: spellings("USER"), password: spellings("PASSWORD") },
  { user: spellings("REPLICATION_USER"), password: spellings("REPLICATION_PASSWORD") },
];

const SERVER_IMAGE = /(^|\/)(mysql|mariadb|percona)(-server|-community-server)?(:|@|$)/;
const DATA_FOLDER_VARIABLES = spellings("DATA_DIR", "DATADIR");
const BITNAMI_VOLUME = /^\/bitnami\/(mysql|mariadb)$/;
const USUAL_DATA_FOLDER = "/var/lib/mysql";
const EXTRA_FLAGS = spellings("EXTRA_FLAGS");
const USUAL_PORT = 3306;

/** The container that runs MySQL or MariaDB. Undefined where the StatefulSet runs something else. */
function mysqlContainer({ spec }: StatefulSet, { engine, container }: Connection): Container | undefined {
  const all = spec.template.spec.containers;
  const named = all.filter(({ name }) => name === (container ?? name));
  const hasData = ({ volumeMounts = [] }: Container): boolean =>
    volumeMounts.some(
      ({ mountPath }) => tidyPath(mountPath) === USUAL_DATA_FOLDER || BITNAMI_VOLUME.test(tidyPath(mountPath)),
    );
  const hasImage = ({ image }: Container): boolean => SERVER_IMAGE.test(image);
  if (engine === "postgres") return undefined;
  return (
    named.find((one) => hasImage(one) && hasData(one)) ??
    named.find(hasImage) ??
    named.find(hasData) ??
    (engine && (named[0] ?? all[0]))
  );
}

function mysqlDataFolder(container: Container, { dataFolder }: Connection): string {
  const bitnami = container.volumeMounts
    ?.map(({ mountPath }) => tidyPath(mountPath))
    .find((path) => BITNAMI_VOLUME.test(path));
  const given =
    dataFolder ?? optionOf(container, "datadir", EXTRA_FLAGS) ?? plainValue(container, DATA_FOLDER_VARIABLES);
  return tidyPath(given ?? (bitnami ? `${bitnami}/data` : USUAL_DATA_FOLDER));
}

function mysqlPort(container: Container, { port }: Connection): number {
  const given = optionOf(container, "port", EXTRA_FLAGS) ?? plainValue(container, spellings("PORT_NUMBER", "TCP_PORT"));
  const declared = container.ports?.find(({ name }) => name === "mysql" || name === "mariadb")?.containerPort;
  return port ?? (Number(given) || declared || USUAL_PORT);
}

/** Who vouches for the server's certificate. Without `--ssl-cert` the server makes its own, which nobody does. */
function mysqlAuthority(set: StatefulSet, container: Container, connection: Connection): KeySelector | undefined {
  const file = optionOf(container, "ssl-cert", EXTRA_FLAGS) && optionOf(container, "ssl-ca", EXTRA_FLAGS);
  return connection.authoritySecret ?? (file ? secretAt(set, container, file) : undefined);
}

export const MYSQL_LAYOUT: ServerLayout = {
  family: "mysql",
  container: mysqlContainer,
  dataFolder: mysqlDataFolder,
  port: mysqlPort,
  authority: mysqlAuthority,
  accounts: ACCOUNT_VARIABLES,
  administrator: () => "root",
  primaryHost: spellings("MASTER_HOST"),
};
