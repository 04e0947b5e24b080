import type { Cluster, User } from "@kubernetes/client-node";
import { parse } from "yaml";
import { z } from "zod";
import { Refusal } from "../../errors.ts";

const given = z.string().nullish();

const clusterSchema = z.looseObject({
  server: z.string(),
  "certificate-authority-data": given,
  "insecure-skip-tls-verify": z.boolean().nullish(),
  "tls-server-name": given,
  "proxy-url": given,
});

const userSchema = z.looseObject({
  token: given,
  "client-certificate-data": given,
  "client-key-data": given,
  username: given,
  password: given,
  as: given,
});

const kubeconfigSchema = z.object({
  "current-context": given,
  contexts: z.array(z.object({ name: z.string(), context: z.object({ cluster: z.string(), user: z.string() }) })),
  clusters: z.array(z.object({ name: z.string(), cluster: clusterSchema })),
  users: z.array(z.object({ name: z.string(), user: userSchema })),
});

const EMBED_CREDENTIALS = "Give a token, or client-certificate-data and client-key-data.";

/** Each of these fields would run a program in Refloat's process or read one of its files, such as its token. */
const REFUSED: Record<string, string> = {
  exec: EMBED_CREDENTIALS,
  "auth-provider": EMBED_CREDENTIALS,
  tokenFile: EMBED_CREDENTIALS,
  "token-file": EMBED_CREDENTIALS,
  "client-certificate": EMBED_CREDENTIALS,
  "client-key": EMBED_CREDENTIALS,
  "certificate-authority": "Give certificate-authority-data.",
};

/** The current context of a kubeconfig that a user wrote. No refusal quotes the text, which holds credentials. */
export function readKubeconfig(text: string, source: string): { cluster: Cluster; user: User } {
  const refusal = (problem: string): Refusal => new Refusal("BadKubeconfig", `The kubeconfig in ${source} ${problem}`);
  const parsed = kubeconfigSchema.safeParse(parseYaml(text));
  if (!parsed.success) {
    const field = parsed.error.issues[0]?.path.join(".");
    const problem = field ? `has no valid ${field}` : "is not a YAML object";
    throw refusal(`${problem}. Store the output of "kubectl config view --minify --flatten" there.`);
  }
  const { contexts, clusters, users, "current-context": current } = parsed.data;
  const { context } = contexts.find(({ name }) => (current ? name === current : contexts.length === 1)) ?? {};
  const { cluster } = clusters.find(({ name }) => name === context?.cluster) ?? {};
  const { user } = users.find(({ name }) => name === context?.user) ?? {};
  if (!cluster || !user) throw refusal("has no current context with a cluster and a user. Set its current-context.");
  for (const [field, mend] of Object.entries(REFUSED)) {
    if (cluster[field] || user[field])
      throw refusal(`uses ${field}, but Refloat runs no program and reads no file for a kubeconfig. ${mend}`);
  }
  const server = URL.canParse(cluster.server) ? new URL(cluster.server) : undefined;
  // The address is shown in status, and each request's path is appended to it.
  if (server?.protocol !== "https:" || server.username || server.password || /[?#]/.test(cluster.server))
    throw refusal("has a server that is not a plain https address. Write it like https://HOST:6443.");
  return {
    cluster: {
      name: "remote",
      server: server.href.replace(/\/$/, ""),
      caData: cluster["certificate-authority-data"] ?? undefined,
      skipTLSVerify: cluster["insecure-skip-tls-verify"] ?? false,
      tlsServerName: cluster["tls-server-name"] ?? undefined,
      proxyUrl: cluster["proxy-url"] ?? undefined,
    },
    user: {
      name: "remote",
      token: user.token ?? undefined,
      certData: user["client-certificate-data"] ?? undefined,
      keyData: user["client-key-data"] ?? undefined,
      username: user.username ?? undefined,
      password: user.password ?? undefined,
      impersonateUser: user.as ?? undefined,
    },
  };
}

function parseYaml(text: string): unknown {
  try {
    // The YAML parser's warnings would quote the text as well.
    return parse(text, { logLevel: "error" });
  } catch {
    return undefined;
  }
}
