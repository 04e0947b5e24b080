import { z } from "zod";
import type { KubeObject, ObjectName } from "../../shared/kube/kube-client.ts";
import { text, textMap } from "../../shared/resources/fields.ts";
import { mediaTypeOf, parseInput, parseJson, readBody } from "../api/read-input.ts";
import { Rejection } from "../api/rejection.ts";

/** An object that was added, changed or deleted. Reference mode does not send the object itself. */
export interface Notice extends ObjectName {
  apiVersion: string;
  kind: string;
  object?: KubeObject;
}

/** etcd keeps objects of up to 1.5 MiB, and base 64 adds a third. */
const MOST_BYTES = 3 * 1024 ** 2;
const KNATIVE_TYPE = /^dev\.knative\.apiserver\.(resource|ref)\.(?:add|update|delete)$/;
const ATTRIBUTES = ["specversion", "id", "source", "type"] as const;

const eventSchema = z.object({
  specversion: z.literal("1.0"),
  id: text.min(1),
  source: text.min(1),
  type: text.min(1),
  data: z.unknown().optional(),
  data_base64: text.optional(),
});

const named = { namespace: text.max(63).default(""), name: text.min(1).max(253) };
const referenceSchema = z.object({ apiVersion: text, kind: text, ...named });
const resourceSchema = z.looseObject({
  apiVersion: text,
  kind: text,
  metadata: z.looseObject({ ...named, labels: textMap.optional(), annotations: textMap.optional() }),
});

/** Reads one CloudEvent in HTTP's binary or structured mode. Undefined if it is not from an ApiServerSource. */
export async function readNotice(request: Request): Promise<Notice | undefined> {
  const mediaType = mediaTypeOf(request);
  const structured = mediaType.startsWith("application/cloudevents");
  if (structured && mediaType !== "application/cloudevents+json")
    throw new Rejection(415, "UnsupportedMediaType", "Send one event a request, in binary mode or as JSON.");
  const body = await readBody(request, MOST_BYTES);
  const headers = Object.fromEntries(ATTRIBUTES.map((name) => [name, request.headers.get(`ce-${name}`)]));
  const event = parseInput(eventSchema, structured ? parseJson(body, "The event") : headers, "The CloudEvent");

  const mode = KNATIVE_TYPE.exec(event.type)?.[1];
  if (!mode) return undefined;
  const encoded = structured ? event.data_base64 && Buffer.from(event.data_base64, "base64").toString() : body;
  const data = encoded === undefined ? event.data : parseJson(encoded, "The event's data");
  if (mode === "ref") return parseInput(referenceSchema, data, "The event's data");
  const object = parseInput(resourceSchema, data, "The event's data");
  const { apiVersion, kind, metadata } = object;
  return {
    apiVersion,
    kind,
    namespace: metadata.namespace,
    name: metadata.name,
    object: object as unknown as KubeObject,
  };
}
