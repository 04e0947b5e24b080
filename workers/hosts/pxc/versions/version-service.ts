import { z } from "zod";
import { codeOf, Refusal } from "../../../../shared/errors.ts";
import { readEndpointHosts } from "../../../../shared/http/endpoint-hosts.ts";
import { isMetadataAddress } from "../../../../shared/http/metadata-addresses.ts";
import { sendOnce } from "../../../../shared/http/send-once.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";

const DEFAULT_ENDPOINT = "https://check.percona.com";
/** The service answers for one release of Percona's operator. */
const DEFAULT_CR_VERSION = "1.19.0";
const LIMIT_SECONDS = 10;
const LONGEST_ANSWER = 1024 * 1024;

const offersSchema = z.record(
  z.string().regex(/^\d[\w.+-]{0,63}$/),
  z.object({ imagePath: z.string().regex(/^\w[\w.:/@-]{0,511}$/) }),
);
const matrixSchema = z.object({
  pxc: offersSchema,
  haproxy: offersSchema.optional(),
  proxysql: offersSchema.optional(),
  pmm: offersSchema.optional(),
  logCollector: offersSchema.optional(),
});
const answerSchema = z.object({ versions: z.tuple([z.object({ matrix: matrixSchema })], z.unknown()) });

/** Each component's images, by version. */
export type Matrix = z.infer<typeof matrixSchema>;

/** The service is told the server's version, which keeps its answer in that series, and nothing else of the cluster. */
export function versionUrl({ spec, status }: PxcCluster): URL {
  const { apply = "", versionServiceEndpoint } = spec?.upgradeOptions ?? {};
  const endpoint = versionServiceEndpoint || DEFAULT_ENDPOINT;
  const base = URL.canParse(endpoint) ? new URL(endpoint) : undefined;
  if (!base || !/^https?:$/.test(base.protocol) || base.username || base.password)
    throw invalid("upgradeOptions.versionServiceEndpoint must start with https:// or http://, and hold no login.");
  if (isMetadataAddress(base.hostname)) {
    throw invalid(
      `upgradeOptions.versionServiceEndpoint names ${base.hostname}, which is link-local or a cloud's metadata service. Give the version service's own address.`,
    );
  }
  const crVersion = spec?.crVersion || DEFAULT_CR_VERSION;
  if (!/^\w[\w.+-]*$/.test(apply))
    throw invalid("upgradeOptions.apply must be disabled, recommended, latest or a version.");
  if (!/^\d[\w.+-]*$/.test(crVersion)) throw invalid("crVersion must be a version, such as 1.19.0.");

  const url = new URL(base.origin);
  // Older manifests have /versions in the endpoint.
  const root = base.pathname.replace(/(\/versions)?\/*$/, "");
  url.pathname = `${root}/versions/v1/pxc-operator/${crVersion}/${apply.toLowerCase()}`;
  if (status?.pxc?.version) url.searchParams.set("databaseVersion", status.pxc.version);
  return url;
}

/** An Event shows the cause, so it never quotes the answer. A redirect could lead to any host, and is not followed. */
export async function askVersionService(url: URL): Promise<Matrix> {
  const fail = (why: string): Refusal =>
    new Refusal("VersionCheckFailed", `The version service at ${url.host} ${why}.`);
  const signal = AbortSignal.timeout(LIMIT_SECONDS * 1000);
  try {
    const response = await sendOnce(url, { hosts: readEndpointHosts() }, { signal });
    const { statusCode = 0 } = response;
    if (statusCode < 200 || statusCode >= 300) {
      response.destroy();
      throw fail(`answered with status ${statusCode}`);
    }
    const chunks: Uint8Array[] = [];
    let size = 0;
    for await (const chunk of response) {
      size += chunk.length;
      if (size > LONGEST_ANSWER) throw fail("sent more than 1 MiB");
      chunks.push(chunk);
    }
    return answerSchema.parse(JSON.parse(Buffer.concat(chunks).toString())).versions[0].matrix;
  } catch (error) {
    if (error instanceof Refusal) throw error;
    if (error instanceof SyntaxError || error instanceof z.ZodError) throw fail("sent no list of versions");
    if (signal.aborted) throw fail(`did not answer within ${LIMIT_SECONDS} s`);
    throw fail(`cannot be reached: ${codeOf(error) ?? "the request failed"}`);
  }
}

function invalid(message: string): Refusal {
  return new Refusal("InvalidUpgradeOptions", `spec.${message}`);
}
