import type { NewObject, ObjectName } from "../../../shared/kube/kube-client.ts";
import { type ReadSecret, secretRefsIn } from "../../../shared/kube/secret-ref.ts";
import { ENDPOINTS } from "../../../shared/resources/annotations.ts";
import { type StorageBlock, storageFromSpec } from "../../../shared/storage/storage-from-spec.ts";

export type NewSecret = NewObject & { stringData: Record<string, string> };

const AUTHORITY_KEY = "ca.crt";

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
  const authority = caBundle && (await read(caBundle));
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
