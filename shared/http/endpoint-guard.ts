import { lookup as systemLookup } from "node:dns";
import type { Agent } from "node:http";
import { isIP, type LookupFunction, type Socket, type TcpSocketConnectOpts } from "node:net";
import { Refusal } from "../errors.ts";
import { type HostPattern, isAllowed } from "./host-pattern.ts";
import { isMetadataAddress } from "./metadata-addresses.ts";

export const ENDPOINT_NOT_ALLOWED = "EndpointNotAllowed";

/** Where requests to an address that an object gave may go. */
export interface EndpointRules {
  /** Empty allows every host. No entry allows a link-local or metadata address. */
  hosts: readonly HostPattern[];
  /** The S3 SDK may put this name in front of the host that was listed. */
  bucket?: string;
  lookup?: LookupFunction;
}

/** The SDKs wrap a socket's error, and keep only its code and message. */
class EndpointRefusal extends Refusal {
  readonly code = ENDPOINT_NOT_ALLOWED;

  constructor(message: string) {
    super(ENDPOINT_NOT_ALLOWED, message);
  }
}

type Connect = (options: TcpSocketConnectOpts, created: (error: Error) => void) => Socket | undefined;

/**
 * Holds every connection of the agent to the rules. A name is judged by the very addresses that the socket is given,
 * so neither a redirect nor an answer that changes between two look-ups gets past.
 */
export function guarded<Pool extends Agent>(agent: Pool, rules: EndpointRules): Pool {
  const factory = agent as unknown as { createConnection: Connect };
  const connect = factory.createConnection.bind(agent);
  const lookup = guardedLookup(rules.lookup ?? (systemLookup as LookupFunction));
  factory.createConnection = (options, created): Socket | undefined => {
    const refusal = refusalOf(options, rules);
    if (!refusal) return connect({ ...options, lookup }, created);
    created(refusal);
    return undefined;
  };
  return agent;
}

function refusalOf({ host = "", port }: TcpSocketConnectOpts, { hosts, bucket }: EndpointRules): Refusal | undefined {
  if (isMetadataAddress(host)) return metadataRefusal(host);
  const name = isIP(host) === 6 ? `[${host}]` : host;
  const names = bucket && name.startsWith(`${bucket}.`) ? [name, name.slice(bucket.length + 1)] : [name];
  if (hosts.length === 0 || names.some((one) => isAllowed(new URL(`http://${one}:${port}`), hosts))) return undefined;
  return new EndpointRefusal(
    `The host ${name}:${port} is not allowed. Ask Refloat's administrator to add it to REFLOAT_ENDPOINT_HOSTS, which is endpointHosts in the chart.`,
  );
}

function guardedLookup(lookup: LookupFunction): LookupFunction {
  return (host, options, answer) =>
    lookup(host, options, (error, found, family) => {
      if (error) return answer(error, found, family);
      const addresses = typeof found === "string" ? [found] : found.map(({ address }) => address);
      const refused = addresses.find(isMetadataAddress);
      answer(refused ? metadataRefusal(`${host} (${refused})`) : null, found, family);
    });
}

function metadataRefusal(host: string): Refusal {
  return new EndpointRefusal(
    `The host ${host} is link-local or a cloud's metadata service, and Refloat sends nothing there. Give the server's own address.`,
  );
}
