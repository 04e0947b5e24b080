import { posix } from "node:path";
import type { Connection } from "../../resources/policy/connection.ts";
import type { Container, KeySelector, StatefulSet } from "../../resources/workloads.ts";
import { mountHolding, tidyPath } from "./stateful-set.ts";

/* How the official and Bitnami's images and charts lay a MySQL or MariaDB out. */

/** An account, and the variables that give its name and its password. */
export interface AccountVariables {
  user: string | string[];
  password: string[];
}

const spellings = (...names: string[]): string[] => names.flatMap((name) => [`MARIADB_${name}`, `MYSQL_${name}`]);

export const ACCOUNT_VARIABLES: AccountVariables[] = [
  { user: "root", password: spellings("ROOT_PASSWORD", "MASTER_ROOT_PASSWORD") },
  { user: spellings("USER"), password: spellings("PASSWORD") },
  { user: spellings("REPLICATION_USER"), password: spellings("REPLICATION_PASSWORD") },
];

const SERVER_IMAGE = /(^|\/)(mysql|mariadb|percona)(-server|-community-server)?(:|@|$)/;
const DATA_FOLDER_VARIABLES = spellings("DATA_DIR", "DATADIR");
const BITNAMI_VOLUME = /^\/bitnami\/(mysql|mariadb)$/;
const USUAL_DATA_FOLDER = "/var/lib/mysql";
const USUAL_PORT = 3306;

/** The container that runs MySQL or MariaDB. Undefined where the StatefulSet runs something else. */
export function mysqlContainer({ spec }: StatefulSet, { engine, container }: Connection): Container | undefined {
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

export function mysqlDataFolder(container: Container, { dataFolder }: Connection): string {
  const bitnami = container.volumeMounts
    ?.map(({ mountPath }) => tidyPath(mountPath))
    .find((path) => BITNAMI_VOLUME.test(path));
  const given = dataFolder ?? optionOf(container, "datadir") ?? plainValue(container, DATA_FOLDER_VARIABLES);
  return tidyPath(given ?? (bitnami ? `${bitnami}/data` : USUAL_DATA_FOLDER));
}

export function mysqlPort(container: Container, { port }: Connection): number {
  const given = optionOf(container, "port") ?? plainValue(container, spellings("PORT_NUMBER", "TCP_PORT"));
  const declared = container.ports?.find(({ name }) => name === "mysql" || name === "mariadb")?.containerPort;
  return port ?? (Number(given) || declared || USUAL_PORT);
}

/** The accounts whose name is plain in the container's variables, and whose password is in a Secret. */
export function accountsIn(set: StatefulSet, container: Container): Record<string, KeySelector> {
  const found = ACCOUNT_VARIABLES.flatMap(({ user, password }) => {
    const name = typeof user === "string" ? user : plainValue(container, user);
    const secret = secretBehind(set, container, password);
    return name && secret ? [[name, secret] as const] : [];
  });
  return Object.fromEntries(found.reverse());
}

/** The Secret's key that one of these variables is taken from, itself or as the file that its `_FILE` twin names. */
export function secretBehind(
  set: StatefulSet,
  container: Container,
  names: readonly string[],
): KeySelector | undefined {
  const direct = container.env?.find(({ name, valueFrom }) => names.includes(name) && valueFrom?.secretKeyRef);
  if (direct?.valueFrom?.secretKeyRef)
    return { name: direct.valueFrom.secretKeyRef.name, key: direct.valueFrom.secretKeyRef.key };
  const file = plainValue(
    container,
    names.map((name) => `${name}_FILE`),
  );
  return file ? secretAt(set, container, file) : undefined;
}

/** The Secret's key that the container sees as this file. */
export function secretAt(set: StatefulSet, container: Container, file: string): KeySelector | undefined {
  const mount = mountHolding(container, tidyPath(file));
  const secret = mount ? set.spec.template.spec.volumes?.find(({ name }) => name === mount.name)?.secret : undefined;
  if (!mount || !secret?.secretName) return undefined;
  const path = posix.join(mount.subPath ?? "", posix.relative(mount.mountPath, file));
  const key = secret.items ? secret.items.find((item) => item.path === path)?.key : path;
  return key ? { name: secret.secretName, key } : undefined;
}

/** Who vouches for the server's certificate. Without `--ssl-cert` the server makes its own, which nobody does. */
export function mysqlAuthority(
  set: StatefulSet,
  container: Container,
  connection: Connection,
): KeySelector | undefined {
  const file = optionOf(container, "ssl-cert") && optionOf(container, "ssl-ca");
  return connection.authoritySecret ?? (file ? secretAt(set, container, file) : undefined);
}

export function plainValue({ env = [] }: Container, names: readonly string[]): string | undefined {
  return env.findLast(({ name, value }) => value && names.includes(name))?.value;
}

function optionOf(container: Container, name: string): string | undefined {
  const { command = [], args = [] } = container;
  const extra = plainValue(container, spellings("EXTRA_FLAGS"))?.split(/\s+/) ?? [];
  const isIt = (word: string): boolean => word.replaceAll("_", "-").startsWith(`--${name}=`);
  return [...command, ...args, ...extra].findLast(isIt)?.slice(name.length + 3);
}
