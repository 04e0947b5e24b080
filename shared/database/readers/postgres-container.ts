import type { Container } from "../../resources/workloads.ts";
import { optionOf, plainValue, type ServerLayout, secretAt } from "./server-container.ts";
import { tidyPath } from "./stateful-set.ts";

const spellings = (...names: string[]): string[] => names.flatMap((name) => [`POSTGRES_${name}`, `POSTGRESQL_${name}`]);

const SERVER_IMAGE = /(^|\/)(postgres|postgresql|postgis|pgvector|timescaledb[\w-]*)(:|@|$)/;
const DATA_FOLDER_VARIABLES = ["PGDATA", "POSTGRESQL_DATA_DIR"];
const BITNAMI_VOLUME = "/bitnami/postgresql";
const HOME = "/var/lib/postgresql";
/** From this version on, the official image has a folder for each. */
const FIRST_WITH_OWN_FOLDER = 18;
const EXTRA_FLAGS = spellings("EXTRA_FLAGS");

function mountsOf({ volumeMounts = [] }: Container): string[] {
  return volumeMounts.map(({ mountPath }) => tidyPath(mountPath));
}

export const POSTGRES_LAYOUT: ServerLayout = {
  family: "postgres",
  container({ spec }, { engine, container }) {
    const all = spec.template.spec.containers;
    const named = all.filter(({ name }) => name === (container ?? name));
    const hasData = (one: Container): boolean =>
      plainValue(one, DATA_FOLDER_VARIABLES) !== undefined ||
      mountsOf(one).some((path) => path.startsWith(HOME) || path === BITNAMI_VOLUME);
    const hasImage = ({ image }: Container): boolean => SERVER_IMAGE.test(image);
    if (engine === "mysql") return undefined;
    return (
      named.find((one) => hasImage(one) && hasData(one)) ??
      named.find(hasImage) ??
      named.find(hasData) ??
      (engine && (named[0] ?? all[0]))
    );
  },
  dataFolder(container, { dataFolder }) {
    const given = dataFolder ?? plainValue(container, DATA_FOLDER_VARIABLES);
    if (given) return tidyPath(given);
    if (mountsOf(container).includes(BITNAMI_VOLUME)) return `${BITNAMI_VOLUME}/data`;
    const version = Number(/:(\d+)[^:/]*$/.exec(container.image.replace(/@.*/, ""))?.[1]);
    return version >= FIRST_WITH_OWN_FOLDER ? `${HOME}/${version}/docker` : `${HOME}/data`;
  },
  port(container, { port }) {
    const given =
      optionOf(container, "port", EXTRA_FLAGS) ?? plainValue(container, ["PGPORT", ...spellings("PORT_NUMBER")]);
    return port ?? (Number(given) || 5432);
  },
  authority(set, container, { authoritySecret }) {
    const file = plainValue(container, spellings("TLS_CA_FILE"));
    return authoritySecret ?? (file ? secretAt(set, container, file) : undefined);
  },
  accounts: [
    { user: "postgres", password: spellings("POSTGRES_PASSWORD") },
    { user: spellings("USER", "USERNAME"), password: spellings("PASSWORD"), usually: "postgres" },
    { user: spellings("REPLICATION_USER"), password: spellings("REPLICATION_PASSWORD") },
  ],
  // The official image makes POSTGRES_USER the superuser, in place of postgres.
  administrator: (accounts) => (accounts.includes("postgres") ? "postgres" : (accounts[0] ?? "postgres")),
  primaryHost: spellings("MASTER_HOST"),
};
