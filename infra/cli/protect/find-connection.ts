import type { Family } from "../../../shared/database/database.ts";
import { MYSQL_LAYOUT } from "../../../shared/database/readers/mysql-container.ts";
import { detectLayout } from "../../../shared/database/readers/protected-set.ts";
import { plainValue, secretBehind } from "../../../shared/database/readers/server-container.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { NewObject } from "../../../shared/kube/kube-client.ts";
import { secretKind } from "../../../shared/resources/core.ts";
import type { Connection } from "../../../shared/resources/policy/connection.ts";
import {
  type Container,
  configMapKind,
  type KeySelector,
  type StatefulSet,
  statefulSetKind,
} from "../../../shared/resources/workloads.ts";
import { badUsage } from "../program/exit-codes.ts";
import { parseDatabase, type Session } from "../session.ts";

export interface ConnectionOptions {
  user?: string;
  passwordSecret?: string;
  authoritySecret?: string;
  container?: string;
  replicas?: string[];
}

export interface Found {
  connection: Connection;
  /** Passwords that the StatefulSet has in the clear, and tasks can take only from a Secret. */
  secret?: NewObject & { stringData: Record<string, string> };
}

/** Reads from a StatefulSet, and from what its variables refer to, all that a policy says of how to reach its server. */
export async function findConnection(
  session: Session,
  set: StatefulSet,
  options: ConnectionOptions,
  engine?: Family,
): Promise<Found> {
  const { namespace, name } = set.metadata;
  const given = { container: options.container };
  // A container that does not show what it runs is taken for MySQL's, unless its policy says.
  const layout = detectLayout(set, { ...given, engine }) ?? (options.container ? MYSQL_LAYOUT : undefined);
  const container = layout?.container(set, { ...given, engine: layout.family });
  const names = set.spec.template.spec.containers.map((one) => one.name).join(", ");
  if (!layout || !container || container.name !== (options.container ?? container.name))
    throw new Refusal(
      "WrongEngine",
      `No container of StatefulSet ${name} is known to run MySQL, MariaDB or PostgreSQL. If one does, name it with --container: ${names}.`,
    );
  const primaryHost = plainValue(container, layout.primaryHost);
  const others = (await session.kube.list(statefulSetKind, { namespace })).filter(
    ({ metadata }) => metadata.name !== name,
  );
  const primary = others.find((other) => isAddressOf(other, primaryHost));
  if (primary)
    throw new Refusal(
      "IsReplica",
      `StatefulSet ${name} holds replicas. Protect statefulset/${primary.metadata.name}, which covers them.`,
    );
  const followers = others.filter((other) =>
    other.spec.template.spec.containers.some((one) => isAddressOf(set, plainValue(one, layout.primaryHost))),
  );

  const variables = await readVariables(session, container);
  const [accounts, stringData] = [new Map<string, KeySelector>(), {} as Record<string, string>];
  const secretName = `${name}-refloat-passwords`;
  for (const { user, password, usually } of layout.accounts) {
    const account =
      typeof user === "string" ? user : (user.map((one) => variables.get(one)?.value).find(Boolean) ?? usually);
    const given = password.map((one) => variables.get(one)).find(Boolean);
    const secret = secretBehind(set, container, password) ?? given?.secret;
    if (!account || accounts.has(account) || !(secret || given?.value)) continue;
    const key = account.replace(/[^\w.-]/g, "_");
    if (!secret) stringData[key] = given?.value ?? "";
    accounts.set(account, secret ?? { name: secretName, key });
  }
  const { user = layout.administrator([...accounts.keys()]) } = options;
  const passwordSecret = options.passwordSecret ? parseKey(options.passwordSecret) : accounts.get(user);
  if (!passwordSecret)
    throw new Refusal(
      "PasswordUnknown",
      `The variables of container ${container.name} do not give the password of ${user}. Put it in a Secret, and add --password-secret SECRET/KEY.`,
    );
  accounts.delete(user);
  const replicaStatefulSets =
    options.replicas?.map((one) => parseDatabase(one).name).filter((one) => one !== name) ??
    followers.map(({ metadata }) => metadata.name);
  const connection: Connection = {
    engine: layout.family,
    container: container.name,
    user,
    passwordSecret,
    accounts: [...accounts].map(([account, secret]) => ({ user: account, passwordSecret: secret })),
    ...(replicaStatefulSets.length > 0 && { replicaStatefulSets }),
  };
  return {
    connection,
    secret: Object.keys(stringData).length > 0 ? { metadata: { namespace, name: secretName }, stringData } : undefined,
  };
}

function isAddressOf({ metadata, spec }: StatefulSet, host: string | undefined): boolean {
  return host !== undefined && [metadata.name, `${metadata.name}-0`, spec.serviceName].includes(host.split(".")[0]);
}

export function parseKey(text: string, flag = "--password-secret"): KeySelector {
  const [, name, key] = /^([^/]+)\/([^/]+)$/.exec(text) ?? [];
  if (name && key) return { name, key };
  // The text is not quoted, as it may be the password itself.
  throw badUsage(`Write ${flag} as SECRET/KEY: the name of a Secret, and one of its keys.`);
}

/** The container's variables, wherever they are taken from. */
async function readVariables(
  { kube, namespace }: Session,
  { env = [], envFrom = [] }: Container,
): Promise<Map<string, { value?: string; secret?: KeySelector }>> {
  const variables = new Map<string, { value?: string; secret?: KeySelector }>();
  const entriesOf = async (secret?: string, configMap?: string): Promise<Record<string, string>> => {
    if (configMap) return (await kube.get(configMapKind, { namespace, name: configMap }))?.data ?? {};
    const data = secret ? (await kube.get(secretKind, { namespace, name: secret }))?.data : undefined;
    return Object.fromEntries(
      Object.entries(data ?? {}).map(([key, value]) => [key, Buffer.from(value, "base64").toString()]),
    );
  };
  for (const { prefix = "", secretRef, configMapRef } of envFrom) {
    for (const [key, value] of Object.entries(await entriesOf(secretRef?.name, configMapRef?.name)))
      variables.set(prefix + key, { value, secret: secretRef && { name: secretRef.name, key } });
  }
  for (const { name, value, valueFrom: { secretKeyRef, configMapKeyRef } = {} } of env.filter((one) =>
    /^(MYSQL|MARIADB|POSTGRES|POSTGRESQL)_/.test(one.name),
  )) {
    const key = (secretKeyRef ?? configMapKeyRef)?.key;
    const found = key ? (await entriesOf(secretKeyRef?.name, configMapKeyRef?.name))[key] : value;
    // A variable that is only another's name stands for that one.
    const alias = variables.get(/^\$\((\w+)\)$/.exec(found ?? "")?.[1] ?? "");
    variables.set(
      name,
      alias ?? { value: found, secret: secretKeyRef && { name: secretKeyRef.name, key: secretKeyRef.key } },
    );
  }
  return variables;
}
