import { posix } from "node:path";
import type { Connection } from "../../resources/policy/connection.ts";
import type { Container, KeySelector, StatefulSet } from "../../resources/workloads.ts";
import type { Family } from "../database.ts";
import { mountHolding, tidyPath } from "./stateful-set.ts";

/** An account, and the variables that give its name and its password. */
export interface AccountVariables {
  user: string | string[];
  password: string[];
  /** Its name where those variables are not set. */
  usually?: string;
}

/** How an engine's official and Bitnami's images and charts lay its server out. */
export interface ServerLayout {
  family: Family;
  /** The container that runs the server. Undefined where the StatefulSet runs something else. */
  container(set: StatefulSet, connection: Connection): Container | undefined;
  dataFolder(container: Container, connection: Connection): string;
  port(container: Container, connection: Connection): number;
  /** Who vouches for the server's certificate. */
  authority(set: StatefulSet, container: Container, connection: Connection): KeySelector | undefined;
  accounts: AccountVariables[];
  /** Of the accounts that the variables give, the one that Refloat signs in with unless it is told another. */
  administrator(accounts: string[]): string;
  /** The variables by which a replica is told its primary. */
  primaryHost: string[];
}

/** The accounts whose name is plain in the container's variables, and whose password is in a Secret. */
export function accountsIn(
  set: StatefulSet,
  container: Container,
  accounts: AccountVariables[],
): Record<string, KeySelector> {
  const found = accounts.flatMap(({ user, password, usually }) => {
    const name = typeof user === "string" ? user : (plainValue(container, user) ?? usually);
    const secret = secretBehind(set, container, password);
    return name && secret ? [[name, secret] as const] : [];
  });
  return Object.fromEntries(found.filter(([name], at) => found.findIndex(([first]) => first === name) === at));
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

export function plainValue({ env = [] }: Container, names: readonly string[]): string | undefined {
  return env.findLast(({ name, value }) => value && names.includes(name))?.value;
}

export function optionOf(container: Container, name: string, extraFlags: string[]): string | undefined {
  const { command = [], args = [] } = container;
  const extra = plainValue(container, extraFlags)?.split(/\s+/) ?? [];
  const isIt = (word: string): boolean => word.replaceAll("_", "-").replace(/^--/, "").startsWith(`${name}=`);
  return [...command, ...args, ...extra].findLast(isIt)?.replace(/^[^=]*=/, "");
}
