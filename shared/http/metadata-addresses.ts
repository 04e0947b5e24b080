import { BlockList, isIP } from "node:net";

type Network = [address: string, bits: number];

const IPV4: Network[] = [
  // Link-local, with most clouds' metadata and credential services.
  ["169.254.0.0", 16],
  // Alibaba's metadata, Azure's WireServer, and the metadata of Oracle's first cloud.
  ["100.100.100.200", 32],
  ["168.63.129.16", 32],
  ["192.0.0.192", 32],
];

const IPV6: Network[] = [
  ["fe80::", 10],
  // Amazon's metadata and Pod Identity, then the metadata of Google, Oracle, Akamai and Scaleway.
  ["fd00:ec2::", 112],
  ["fd20:ce::254", 128],
  ["fd00:c1::a9fe:a9fe", 128],
  ["fd00:a9fe:a9fe::1", 128],
  ["fd00:42::42", 128],
];

/** Prefixes that carry an IPv4 address in their last 32 bits: mapped, compatible, translated, and NAT64's two. */
const CARRIERS = ["::ffff:", "::", "::ffff:0:", "64:ff9b::", "64:ff9b:1::"];

const refused = new BlockList();
for (const [address, bits] of IPV6) refused.addSubnet(address, bits, "ipv6");
for (const [address, bits] of IPV4) {
  refused.addSubnet(address, bits, "ipv4");
  for (const carrier of CARRIERS) refused.addSubnet(carrier + address, 96 + bits, "ipv6");
}

/** Whether a host, as a URL or a resolver spells it, is a link-local address or that of a cloud's metadata service. */
export function isMetadataAddress(host: string): boolean {
  const address = host.replace(/^\[|\]$/g, "").replace(/%.*/, "");
  const family = isIP(address);
  return family !== 0 && refused.check(address, family === 4 ? "ipv4" : "ipv6");
}
