import { Refusal } from "../../../../shared/errors.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { Channel } from "../../../agent/protocol/member-settings.ts";

const FIELD = "spec.pxc.replicationChannels";
const DEFAULTS = { port: 3306, weight: 100, sourceRetryCount: 3, sourceConnectRetry: 60 };
const LARGEST_OPTION = 31_536_000;

/** True even if the channels are refused. */
export function asksToBeReplica({ spec }: PxcCluster): boolean {
  return spec?.pxc?.replicationChannels?.some(({ isSource }) => !isSource) ?? false;
}

/** The channels through which this cluster is a replica. A source needs nothing beyond its `replication` account. */
export function replicaChannels({ spec }: PxcCluster): Channel[] {
  const listed = spec?.pxc?.replicationChannels ?? [];
  if (new Set(listed.map(({ isSource }) => Boolean(isSource))).size > 1)
    throw new Refusal("InvalidSpec", `${FIELD} has both sources and replicas. Give every channel the same isSource.`);
  const names = listed.map(({ name }) => name?.toLowerCase());
  return listed.flatMap(({ name = "", isSource, sourcesList = [], configuration = {} }, index) => {
    const refuse = (message: string): Refusal => new Refusal("InvalidSpec", `${FIELD}[${index}].${message}.`);
    const number = (field: string, value: number | undefined, fallback: number, largest: number): number => {
      // Percona's operator, too, takes zero for the default.
      if (!value) return fallback;
      if (value > 0 && value <= largest) return value;
      throw refuse(`${field} is ${value}. Set it from 1 to ${largest}`);
    };
    if (!/^[\w-]{1,64}$/.test(name) || /^group_replication_/i.test(name))
      throw refuse(`name is ${JSON.stringify(name)}. Use up to 64 letters, digits, dashes and underscores`);
    if (names.indexOf(name.toLowerCase()) !== index) throw refuse(`name repeats ${name}. Name each channel once`);
    if (isSource) return [];

    if (sourcesList.length === 0) throw refuse("sourcesList is empty. List the source's members, or set isSource");
    const sources = sourcesList.map(({ host = "", port, weight }, at) => {
      if (!/^[\w.:-]{1,255}$/.test(host))
        throw refuse(`sourcesList[${at}].host is ${JSON.stringify(host)}. Give a DNS name or an address`);
      return {
        host,
        port: number(`sourcesList[${at}].port`, port, DEFAULTS.port, 65_535),
        weight: number(`sourcesList[${at}].weight`, weight, DEFAULTS.weight, LARGEST_OPTION),
      };
    });
    const { ssl = false, sslSkipVerify = false, ca } = configuration;
    if (ssl && !ca?.startsWith("/"))
      throw refuse("configuration.ca must be a path in the pod when ssl is set, such as /etc/mysql/ssl/ca.crt");
    const option = (field: "sourceRetryCount" | "sourceConnectRetry"): number =>
      number(`configuration.${field}`, configuration[field], DEFAULTS[field], LARGEST_OPTION);
    return {
      name,
      sources: sources.sort((a, b) => b.weight - a.weight).map(({ host, port }) => ({ host, port })),
      sourceRetryCount: option("sourceRetryCount"),
      sourceConnectRetry: option("sourceConnectRetry"),
      ssl,
      sslSkipVerify,
      ...(ca && { ca }),
    };
  });
}
