import { createHash } from "node:crypto";
import { type NewOperation, operationName } from "../../shared/api/new-operations.ts";
import type { BackupRequest } from "../../shared/api/requests.ts";
import { isConflict, type Kind, type KubeObject } from "../../shared/kube/kube-client.ts";
import { IDEMPOTENCY_LABEL, REQUEST_DIGEST, REQUESTED_BY } from "../../shared/resources/annotations.ts";
import type { Call } from "./endpoint.ts";
import { Rejection } from "./rejection.ts";

export interface Created {
  object: KubeObject;
  /** An earlier request with this idempotency key made it. */
  repeated: boolean;
}

export type CreateCall = Call<unknown, Pick<BackupRequest, "namespace" | "database" | "name">>;

const LONGEST_KEY = 255;

/**
 * Creates an operation, or finds the one that this caller made with this idempotency key. The key decides the object's
 * name, so the API server settles a race between replicas, and the key lasts for as long as the object does.
 */
export async function createOnce(call: CreateCall, kind: Kind, build: () => Promise<NewOperation>): Promise<Created> {
  const { kube, caller, body, request } = call;
  const { namespace } = body;
  const given = request.headers.get("idempotency-key");
  if (given !== null && !(given.length > 0 && given.length <= LONGEST_KEY))
    throw new Rejection(400, "BadRequest", `Idempotency-Key must have 1 to ${LONGEST_KEY} characters.`);
  const key = given === null ? undefined : digest([caller.user, given]);
  const requestDigest = key && digest([key, body]);

  async function findEarlier(): Promise<Created | undefined> {
    const [object] = key ? await kube.list(kind, { namespace, labelSelector: `${IDEMPOTENCY_LABEL}=${key}` }) : [];
    if (!object || object.metadata.annotations?.[REQUEST_DIGEST] === requestDigest)
      return object && { object, repeated: true };
    const made = `${kind.kind} ${object.metadata.name}`;
    throw new Rejection(409, "KeyReused", `This Idempotency-Key made ${made} from another request. Use a new key.`);
  }

  const earlier = await findEarlier();
  if (earlier) return earlier;
  const { object } = await build();
  const name = key && !body.name ? operationName(body.database, kind, key.slice(0, 12)) : object.metadata.name;
  const annotations = {
    ...object.metadata.annotations,
    [REQUESTED_BY]: caller.user,
    ...(requestDigest && { [REQUEST_DIGEST]: requestDigest }),
  };
  const metadata = { namespace, name, annotations, labels: key ? { [IDEMPOTENCY_LABEL]: key } : undefined };
  try {
    return { object: await kube.create(kind, { ...object, metadata }), repeated: false };
  } catch (error) {
    if (!isConflict(error)) throw error;
    const raced = await findEarlier();
    if (raced) return raced;
    throw new Rejection(409, "AlreadyExists", `${kind.kind} "${name}" exists. Choose another name, or leave it out.`);
  }
}

/** Short enough for a label's value. */
function digest(value: unknown): string {
  return createHash("sha256").update(JSON.stringify(value)).digest("hex").slice(0, 40);
}
