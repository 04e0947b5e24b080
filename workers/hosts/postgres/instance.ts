import { postgresSecretName } from "../../../shared/engines/mysql/system-users.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { SecretRef } from "../../../shared/kube/secret-ref.ts";
import type { Connection } from "../../../shared/resources/policy/connection.ts";
import type { Container, StatefulSet } from "../../../shared/resources/workloads.ts";
import type { InstanceAccess, PostgresDatabase } from "./contract.ts";

/** What an instance's pod is made from, whether or not it runs. */
export interface Instance {
  set: StatefulSet;
  podName: string;
  container: Container;
}

export function requireSet(set: StatefulSet | undefined, instance: string): StatefulSet {
  if (set) return set;
  throw new Refusal("InstanceDeleted", `The StatefulSet of instance ${instance} was deleted.`);
}

export function findContainer({ spec }: StatefulSet, { container }: Connection): Container | undefined {
  return spec.template.spec.containers.find(({ name }) => container === undefined || name === container);
}

export function databaseContainer(set: StatefulSet, connection: Connection): Container {
  const found = findContainer(set, connection);
  if (found) return found;
  const names = set.spec.template.spec.containers.map(({ name }) => name).join(", ");
  throw unfit(set, `has no container "${connection.container}". Set spec.connection.container to one of: ${names}.`);
}

export function unfit({ metadata }: StatefulSet, problem: string): Refusal {
  return new Refusal("StatefulSetUnfit", `StatefulSet ${metadata.name} ${problem}`);
}

/** The host's `usual` access, with what the database's BackupPolicy sets otherwise. */
export function accessOf(
  database: PostgresDatabase,
  usual: Pick<InstanceAccess, "layout" | "tls" | "replication">,
): InstanceAccess {
  const { user = "postgres", passwordSecret, replication, programs } = database.connection ?? {};
  const fallback = { secretName: postgresSecretName(database), secretKey: "password", optional: true };
  return {
    ...usual,
    user,
    password: refOf(passwordSecret) ?? fallback,
    layout: usual.layout && { ...usual.layout, programs },
    ...(replication && { replication: { user: replication.user, password: refOf(replication.passwordSecret) } }),
  };
}

function refOf(secret: { name: string; key: string } | undefined): SecretRef | undefined {
  return secret && { secretName: secret.name, secretKey: secret.key };
}
