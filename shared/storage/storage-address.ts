import { Refusal } from "../errors.ts";
import { isMetadataAddress } from "../http/metadata-addresses.ts";
import { isPlainPath, joinPath } from "./keys.ts";

/* Buckets, endpoints and regions, as people write them. */

/** The longest key is 1,024 bytes, and a backup's folder and a part's name follow the prefix. */
const LONGEST_PREFIX_BYTES = 600;
const AMAZON_REGION = /(?:^|\.)s3[.-](?:dualstack\.)?([a-z]{2}(?:-[a-z]+)+-\d+)\.(?:vpce\.)?amazonaws\.com(?:\.cn)?$/;

export function locationOf(
  type: "s3" | "azure",
  text: string | undefined,
  field: string,
): { bucket: string; prefix: string } {
  const [, scheme, rest = ""] = /^(?:([a-z\d]+):\/\/)?(.*)$/is.exec(text?.trim() ?? "") ?? [];
  const path = joinPath(rest);
  if (scheme && scheme.toLowerCase() !== type) {
    // The value is not quoted, as a URL may hold a signature.
    throw invalidStorage(
      `${field} starts with ${scheme}://. Write NAME or NAME/PREFIX, and the server in endpointUrl.`,
    );
  }
  if (!path) throw invalidStorage(`${field} is empty. Set it to NAME or NAME/PREFIX.`);
  const [bucket = "", ...folders] = path.split("/");
  const prefix = folders.join("/");
  const shown = `${field} is ${JSON.stringify(text)}.`;
  if (!/^[\w.-]+$/.test(bucket))
    throw invalidStorage(`${shown} Before the first slash, write only ASCII letters, digits, dots and dashes.`);
  if (!isPlainPath(path)) throw invalidStorage(`${shown} Write NAME or NAME/PREFIX, with no backslash, "." or "..".`);
  if (Buffer.byteLength(prefix) > LONGEST_PREFIX_BYTES)
    throw invalidStorage(`${field} has a prefix of more than ${LONGEST_PREFIX_BYTES} bytes. Shorten it.`);
  return { bucket, prefix };
}

export function endpointOf(text: string, bucket: string, field: string): string {
  const withScheme = text.includes("://") ? text : `https://${text}`;
  const url = URL.canParse(withScheme) ? new URL(withScheme) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search || url.hash) {
    // The value is not quoted, as it may hold a password or a signature.
    throw invalidStorage(
      `${field} is not a plain http or https URL. Write it like https://HOST:PORT, with no password or query.`,
    );
  }
  if (isMetadataAddress(url.hostname)) {
    throw invalidStorage(
      `${field} names ${url.hostname}, which is link-local or a cloud's metadata service. Give the storage's own address.`,
    );
  }
  const path = url.pathname.replace(/\/+$/, "");
  // The clouds' consoles show a bucket's own address, and on their hosts that can mean nothing else.
  const isCloud = /\.(amazonaws\.com|blob\.core\.windows\.net|r2\.cloudflarestorage\.com|googleapis\.com)$/.test(
    url.hostname,
  );
  if (isCloud && url.hostname.startsWith(`${bucket}.s3`)) url.hostname = url.hostname.slice(bucket.length + 1);
  return url.origin + (isCloud && path === `/${bucket}` ? "" : path);
}

export function regionOf(text: string | undefined, endpointUrl: string | undefined, field: string): string {
  const inEndpoint = endpointUrl && AMAZON_REGION.exec(new URL(endpointUrl).hostname)?.[1];
  const region = text?.trim() || "us-east-1";
  if (/^[a-z\d]([a-z\d-]*[a-z\d])?$/i.test(region)) return inEndpoint || region;
  throw invalidStorage(`${field} is ${JSON.stringify(text)}. Write a region's code, such as us-east-1.`);
}

export function invalidStorage(message: string): Refusal {
  return new Refusal("InvalidStorage", message);
}
