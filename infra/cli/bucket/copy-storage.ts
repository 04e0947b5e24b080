import { rootCertificates } from "node:tls";
import { LONGEST_SECRET } from "../../../shared/database/lookup.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { NewObject, ObjectName } from "../../../shared/kube/kube-client.ts";
import { type ReadSecret, secretRefsIn } from "../../../shared/kube/secret-ref.ts";
import { ENDPOINTS } from "../../../shared/resources/annotations.ts";
import { type StorageBlock, storageFromSpec } from "../../../shared/storage/storage-from-spec.ts";

export type NewSecret = NewObject & { stringData: Record<string, string> };

export const AUTHORITY_KEY = "ca.crt";

/** A storage's block for another namespace or machine, and the one Secret that it then reads. */
export async function copyStorage(
  block: StorageBlock,
  read: ReadSecret,
  id: ObjectName,
): Promise<{ block: StorageBlock; secret?: NewSecret }> {
  const { caBundle, ...storage } = storageFromSpec(block, "the storage");
  const { type, endpointUrl } = storage;
  const stringData: Record<string, string> = {};
  for (const ref of secretRefsIn(storage)) {
    const value = await read(ref);
    if (value) stringData[ref.secretKey] = value;
  }
  const credentialsSecret = Object.keys(stringData).length > 0 ? id.name : undefined;
  const authority = caBundle && !endpointUrl?.startsWith("http:") && privateAuthorities((await read(caBundle)) ?? "");
  if (authority) stringData[AUTHORITY_KEY] = authority;
  const remote = {
    ...block[type],
    credentialsSecret,
    caBundle: authority ? { name: id.name, key: AUTHORITY_KEY } : undefined,
  };
  // Without this a restore would not send a Secret that no storage of its namespace names.
  const annotations = endpointUrl ? { [ENDPOINTS]: endpointUrl } : undefined;
  return {
    block: { type, [type]: remote, verifyTLS: block.verifyTLS },
    secret: Object.keys(stringData).length > 0 ? { metadata: { ...id, annotations }, stringData } : undefined,
  };
}

/** A bundle without the public authorities that every task trusts anyway. It is often a whole system's. */
function privateAuthorities(bundle: string): string {
  const compact = (pem: string): string => pem.replace(/\s/g, "");
  const known = new Set(rootCertificates.map(compact));
  const all = bundle.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  const own = all.filter((pem) => !known.has(compact(pem))).join("\n");
  if (own.length <= LONGEST_SECRET) return own;
  throw new Refusal(
    "InvalidStorage",
    "The CA bundle is too long for a task. Keep only the storage's own authority in it.",
  );
}
