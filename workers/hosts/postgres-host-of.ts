import { findPolicy } from "../../shared/database/policy.ts";
import type { ObjectName } from "../../shared/kube/kube-client.ts";
import type { Services } from "../runtime/run.ts";
import type { PostgresDatabase, PostgresHost } from "./postgres/contract.ts";

/** Without a kind, it is the PostgresCluster's host. */
export function postgresHostOf({ kube, hosts }: Pick<Services, "kube" | "hosts">, kind?: string): PostgresHost {
  const all = hosts.postgres(kube);
  return all.find((host) => host.kind.kind === kind) ?? all[0];
}

/** The PostgresCluster of that name, or else, with `anyKind`, another host's database that has a BackupPolicy. */
export async function findPostgres(
  { kube, hosts }: Services,
  id: ObjectName,
  anyKind: boolean,
): Promise<PostgresDatabase | undefined> {
  const [first, ...others] = hosts.postgres(kube);
  const policyOf = ({ kind }: PostgresHost) => findPolicy(kube, { kind: kind.kind, ...id });
  const database = await first.read(id);
  if (database) return { ...database, connection: first.pods && (await policyOf(first))?.spec?.connection };
  for (const host of anyKind ? others : []) {
    const policy = await policyOf(host);
    if (policy) return host.read(id, policy.spec?.connection);
  }
  return undefined;
}

/** What `findPostgres` looked for in vain, in words. */
export function noPostgres(name: string | undefined, anyKind: boolean): string {
  const others = anyKind ? ", nor a StatefulSet of that name with a BackupPolicy" : "";
  return `There is no PostgresCluster ${name} in this namespace${others}.`;
}
