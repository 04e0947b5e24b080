import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse, stringify } from "yaml";
import { connectKube } from "../../shared/kube/connect.ts";
import { command } from "../cluster/support/command.ts";
import { programs } from "./programs.ts";
import type { Sandbox } from "./sandbox.ts";

export interface Rule {
  apiGroups: string[];
  resources: string[];
  verbs: string[];
  resourceNames?: string[];
}

type Place = Pick<Sandbox, "kube" | "namespace" | "servers" | "home">;

const RBAC = "rbac.authorization.k8s.io";
const rbacKind = (kind: string) => ({ apiVersion: `${RBAC}/v1`, kind, plural: `${kind.toLowerCase()}s` });

/** A service account of a sandbox, with no rights until it is granted some. */
export async function createAccount({ kube, namespace, servers, home }: Place, name: string) {
  await kube.create(
    { apiVersion: "v1", kind: "ServiceAccount", plural: "serviceaccounts" },
    { metadata: { namespace, name } },
  );
  const newToken = async (...flags: string[]) => {
    const args = [
      `--kubeconfig=${servers.kubeconfig}`,
      `--cache-dir=${home}/kubectl`,
      "create",
      "token",
      name,
      "-n",
      namespace,
    ];
    return (await command(join(programs.serversBin, "kubectl"), [...args, ...flags])).trim();
  };
  const token = await newToken();
  let grants = 0;
  return {
    token,
    newToken,
    user: `system:serviceaccount:${namespace}:${name}`,

    /** In one namespace, or with "" in all. */
    async grant(rules: Rule[], where = namespace) {
      const kind = where ? "Role" : "ClusterRole";
      const metadata = { namespace: where || undefined, name: `${namespace}-${name}-${++grants}` };
      await kube.create(rbacKind(kind), { metadata, rules });
      const subjects = [{ kind: "ServiceAccount", namespace, name }];
      await kube.create(rbacKind(`${kind}Binding`), {
        metadata,
        subjects,
        roleRef: { apiGroup: RBAC, kind, name: metadata.name },
      });
    },

    connect() {
      const config = parse(readFileSync(servers.kubeconfig, "utf8"));
      config.users[0].user = { token };
      const file = join(home, `${name}.kubeconfig`);
      writeFileSync(file, stringify(config));
      return connectKube(file);
    },
  };
}
