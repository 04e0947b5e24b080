import { expect, test } from "vitest";
import { cloneObjects } from "../../../infra/cli/clone/objects.ts";
import { definitionOf } from "../../../shared/database/definition/definition.ts";
import { redact, withPasswords } from "../../../shared/database/definition/redact.ts";
import { MYSQL_LAYOUT } from "../../../shared/database/readers/mysql-container.ts";
import { readProtectedSet } from "../../../shared/database/readers/protected-set.ts";

const PASSWORD = "a long (root) password";
const fromSecret = (name: string, key: string) => ({ name, valueFrom: { secretKeyRef: { name: "db", key } } });
const server = (changes = {}) => ({
  name: "server",
  image: "mysql:8.4",
  env: [fromSecret("MYSQL_ROOT_PASSWORD", "root")],
  volumeMounts: [{ name: "data", mountPath: "/var/lib/mysql/" }],
  ...changes,
});
const setOf = (containers: object[], volumes: object[] = [], metadata = {}) => ({
  apiVersion: "apps/v1",
  kind: "StatefulSet",
  metadata: { namespace: "shop", name: "db", uid: "uid", ...metadata },
  spec: {
    replicas: 1,
    serviceName: "db",
    selector: { matchLabels: { app: "db" } },
    template: { metadata: { labels: { app: "db" } }, spec: { containers, volumes } },
    volumeClaimTemplates: [{ metadata: { name: "data" }, spec: { volumeName: "real-data" } }],
  },
});

test("the server is found beside its exporter, and something else is no database", () => {
  const exporter = { name: "metrics", image: "prom/mysqld-exporter:v1" };
  expect(readProtectedSet(setOf([exporter, server()]))).toMatchObject({
    members: { image: "mysql:8.4" },
    passwords: { root: { secretName: "db", secretKey: "root" } },
    replicated: { unfit: undefined, notInPlace: undefined },
  });
  expect(readProtectedSet(setOf([exporter]))).toBeUndefined();
});

test("Bitnami's data folder, port and password files are followed", () => {
  const container = server({
    image: "bitnami/mariadb:11.4",
    env: [
      { name: "MARIADB_ROOT_PASSWORD_FILE", value: "/opt/secrets/root" },
      { name: "MARIADB_PORT_NUMBER", value: "3307" },
    ],
    volumeMounts: [
      { name: "data", mountPath: "/bitnami/mariadb" },
      { name: "keys", mountPath: "/opt/secrets/" },
    ],
  });
  const keys = { name: "keys", secret: { secretName: "chart", items: [{ key: "root-key", path: "root" }] } };
  expect([MYSQL_LAYOUT.dataFolder(container, {}), MYSQL_LAYOUT.port(container, {})]).toEqual([
    "/bitnami/mariadb/data",
    3307,
  ]);
  expect(readProtectedSet(setOf([container], [keys]))?.passwords.root).toMatchObject({ secretKey: "root-key" });
});

test.each([
  [{ env: [] }, "spec.connection.passwordSecret"],
  [{ args: ["--datadir=/elsewhere"] }, "/elsewhere"],
])("a server with %j is unfit, and says why", (changes, cause) => {
  expect(readProtectedSet(setOf([server(changes)]))?.replicated.unfit).toContain(cause);
});

test("another operator's StatefulSet is refused only a restore in place", () => {
  const ownerReferences = [{ kind: "MariaDB", name: "shop", controller: true }];
  expect(readProtectedSet(setOf([server()], [], { ownerReferences }))?.replicated).toMatchObject({
    unfit: undefined,
    notInPlace: expect.stringMatching(/^MariaDB shop runs .*--table.*refloat clone db/),
  });
});

test.each([
  ["mysqladmin ping -uroot -pmysql", "mysqladmin ping -uroot -pNEW"],
  ["[client]\npassword = 'mysql'", "[client]\npassword = 'NEW'"],
  ["MYSQL_PWD=mysql mysql -e 'SELECT 1'", "MYSQL_PWD=NEW mysql -e 'SELECT 1'"],
  ["CREATE USER a IDENTIFIED BY 'other'", "CREATE USER a IDENTIFIED BY 'REDACTED'"],
  ['mysql --password="$ROOT" --datadir=/var/lib/mysql', 'mysql --password="$ROOT" --datadir=/var/lib/mysql'],
])("a password that is also a word leaves %j as %j", (text, expected) => {
  expect(withPasswords(redact(text, { root: "mysql" }), { root: "NEW" })).toBe(expected);
});

test.each([
  "mysqladmin ping -umonitor -pHIDDEN && mkdir -pv a",
  "-pHIDDEN",
  "check --password HIDDEN",
  "password: HIDDEN",
  '{"password":"HIDDEN"}',
  "mysql://app:HIDDEN@db:3306/shop",
  "SET PASSWORD FOR a = PASSWORD('HIDDEN')",
  'password = "HIDDEN"',
])("an unknown account's password leaves %j", (text) => {
  const passwords = [
    "S3c@ret",
    "forceful1",
    "$ecret",
    "$UP3R!x",
    "`tick",
    ...(/["']HIDDEN/.test(text) ? ["two words"] : []),
  ];
  for (const password of passwords)
    expect(redact(text.replace("HIDDEN", () => password))).toBe(text.replace("HIDDEN", "REDACTED"));
});

test.each([
  "--mysql-native-password=ON",
  "mysql_native_password = 1",
  "--default-authentication-plugin=mysql_native_password",
  "plugin-load-add=validate_password=validate_password.so",
  '[ "$password" == "x" ]',
  'mysql -uroot -p"$ROOT" --port=3306 -P3306',
  "mysql --password -e 'DO 0'",
  'password=""',
  "-port=80",
  "--validate-password=FORCE_PLUS_PERMANENT",
  // biome-ignore lint/suspicious/noTemplateCurlyInString: a shell's variable
  'aux="${ROOT:-}"; mysqladmin status -p"$aux" --password=${ROOT}',
  "mysql -p$(cat /secrets/root) --password=`cat /secrets/root` --password=$(ROOT)",
  "http://db:8080/a@b",
])("%j has no password, and stays as it is", (text) => {
  expect(redact(text)).toBe(text);
});

test.each(["check root HIDDEN", "HIDDEN", "AUTH=root:HIDDEN", "mysqladmin -uroot -pHIDDEN"])(
  "a known account's short password leaves %j",
  (text) => {
    for (const password of ["hunter2", "changeme", "123456"])
      expect(withPasswords(redact(text.replace("HIDDEN", password), { root: password }), { root: "NEW" })).toBe(
        text.replace("HIDDEN", "NEW"),
      );
  },
);

test("a password that is also one of the database's names goes only where it stands as a password", async () => {
  const container = server({
    env: [fromSecret("MYSQL_ROOT_PASSWORD", "root"), { name: "MYSQL_DATABASE", value: "orders" }],
    livenessProbe: { exec: { command: ["mysql", "-porders", "orders"] } },
  });
  const kube = { get: async () => ({ data: { root: btoa("orders") } }), list: async () => [] };
  const { object } = await definitionOf(kube, readProtectedSet(setOf([container])));
  expect(withPasswords(object.spec.template.spec.containers[0], { root: "NEW" })).toMatchObject({
    env: [{}, { value: "orders" }],
    livenessProbe: { exec: { command: ["mysql", "-pNEW", "orders"] } },
  });
});

test.each([
  [{ args: ["--ssl_ca=/tls/ca.crt", "--ssl-cert=/tls/tls.crt"] }, { name: "tls", key: "ca.crt" }],
  [
    { env: [{ name: "MYSQL_EXTRA_FLAGS", value: "--ssl-ca=/tls/ca.crt --ssl-cert=/tls/a" }] },
    { name: "tls", key: "ca.crt" },
  ],
  [{ args: ["--ssl-ca=/tls/ca.crt"] }, undefined],
])("a server with %j has the authority %j", (changes, authority) => {
  const container = server({ ...changes, volumeMounts: [{ name: "tls", mountPath: "/tls" }] });
  const set = setOf([container], [{ name: "tls", secret: { secretName: "tls" } }]);
  expect(MYSQL_LAYOUT.authority(set, container, {})).toEqual(authority);
});

test("a definition holds no secret, and its clone shares no volume, label or password with the original", async () => {
  const container = server({
    env: [fromSecret("MYSQL_ROOT_PASSWORD", "root"), { name: "API_TOKEN", value: "plain-token" }],
    livenessProbe: { exec: { command: ["check", PASSWORD] } },
    volumeMounts: [
      { name: "data", mountPath: "/var/lib/mysql" },
      { name: "dumps", mountPath: "/dumps" },
    ],
  });
  const set = setOf([container], [{ name: "dumps", persistentVolumeClaim: { claimName: "real-dumps" } }]);
  const kube = {
    get: async ({ kind }) => (kind === "Secret" ? { data: { root: btoa(PASSWORD) } } : undefined),
    list: async () => [{ metadata: { name: "db" }, spec: { clusterIP: "10.0.0.1", selector: { app: "db" } } }],
  };
  const definition = await definitionOf(kube, readProtectedSet(set));
  expect(JSON.stringify(definition)).not.toMatch(/long \(root\)|plain-token|real-data|real-dumps|10\.0\.0\.1/);

  const objects = await cloneObjects(kube, { definition, namespace: "shop" }, { namespace: "shop", name: "copy" });
  const made = Object.fromEntries(objects.map(({ kind, object }) => [kind.kind, object]));
  const password = atob(made.Secret.data.root);
  const labels = { "refloat.dev/clone": "copy" };
  expect(password).not.toBe(PASSWORD);
  expect(made.Service.spec.selector).toEqual(labels);
  expect(made.StatefulSet.spec).toMatchObject({ replicas: 0, serviceName: "copy" });
  expect(made.StatefulSet.spec.template.metadata).toEqual({ labels });
  expect(made.StatefulSet.spec.template.spec.containers[0].livenessProbe.exec.command).toEqual(["check", password]);
  expect(Object.keys(made.BackupPolicy.spec)).toEqual(["targetRef", "connection"]);
});
