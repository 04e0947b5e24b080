import { z } from "zod";
import { isDatabase } from "../../shared/api/database-view.ts";
import { namespaceName, objectName } from "../../shared/api/requests.ts";
import type { ReadTaskLogs } from "../../shared/api/views.ts";
import type { Database } from "../../shared/database/database.ts";
import { loadDatabase } from "../../shared/database/kinds.ts";
import type { Kind, KubeClient, KubeObject, ObjectName } from "../../shared/kube/kube-client.ts";
import type { Queues } from "../../shared/queue/queues.ts";
import type { Settings } from "../../shared/settings.ts";
import { type Caller, forbidden } from "../access/caller.ts";
import type { Fleet } from "./fleet.ts";
import { parseInput } from "./read-input.ts";
import { Rejection } from "./rejection.ts";

export interface ApiServices {
  settings: Settings;
  kube: KubeClient;
  fleet: Fleet;
  taskLogs: ReadTaskLogs;
  queues: Queues;
  /** Why the API server's objects are not being followed. */
  watchProblem(): string | undefined;
}

export interface Call<Query = unknown, Body = unknown> extends ApiServices {
  request: Request;
  caller: Caller;
  params: Record<string, string>;
  query: Query;
  body: Body;
}

/** One route. The router and openapi.json are both made from these. */
export interface Endpoint<Query = unknown, Body = unknown, Answer = unknown> {
  id: string;
  method: "GET" | "POST" | "DELETE";
  /** Under the API's root, with `:name` for a parameter. */
  path: string;
  summary: string;
  query?: z.ZodType<Query>;
  body?: z.ZodType<Body>;
  answer?: z.ZodType<Answer>;
  /** The status of a success; 200 when left out. With 201, it takes an idempotency key. */
  status?: 201 | 202 | 204;
  /** How many requests a call counts as against the caller's rate. */
  cost?: number;
  /** The route needs no token, and its caller has no rights. */
  open?: boolean;
  /** Where the token comes in the body. */
  tokenOf?(body: Body): string;
  handle(call: Call<Query, Body>): Promise<NoInfer<Answer> | Response>;
}

/** The rate-limit cost of routes that read a bucket. */
export const STORAGE_COST = 5;

export function endpoint<Query, Body, Answer>(definition: Endpoint<Query, Body, Answer>): Endpoint {
  return definition;
}

export const wholeNumber = (least: number, most: number): z.ZodCoercedNumber =>
  z.coerce.number().int().min(least).max(most);

export const pageFields = {
  namespace: namespaceName.optional(),
  limit: wholeNumber(1, 1000).default(100),
  offset: wholeNumber(0, Number.MAX_SAFE_INTEGER).default(0),
};

export const kindQuery = z.strictObject({ kind: z.string().optional().describe("Where two kinds have the name.") });

export const pathSchema = z.object({ namespace: namespaceName, name: objectName });

export function ofKind<T extends KubeObject>(kinds: readonly Kind<T>[], name: string | undefined): Kind<T>[] {
  const wanted = kinds.filter(({ kind }) => kind === (name ?? kind));
  if (wanted.length > 0) return wanted;
  throw new Rejection(400, "BadRequest", `Set kind to one of: ${kinds.map(({ kind }) => kind).join(", ")}.`);
}

/** The object that the path names. */
export function findAtPath<T extends KubeObject>(call: Call<{ kind?: string }>, kinds: readonly Kind<T>[]): Promise<T> {
  return findObject(call, ofKind(kinds, call.query.kind), parseInput(pathSchema, call.params, "The path"));
}

/** The database of one of these kinds that the path names. */
export async function databaseAtPath(call: Call<{ kind?: string }>, kinds: readonly Kind[]): Promise<Database> {
  return loadDatabase(call.kube, await findAtPath(call, kinds));
}

/** Rights come first, so that a refusal does not tell whether the object exists. */
export async function findObject<T extends KubeObject>(
  call: Call,
  kinds: readonly Kind<T>[],
  id: ObjectName,
): Promise<T> {
  const { caller, kube, settings } = call;
  const { namespace, name } = id;
  const verdicts = await Promise.all(kinds.map((kind) => caller.may({ verb: "get", kind, namespace, name })));
  const allowed = kinds.filter((_, index) => verdicts[index]);
  if (allowed.length === 0) throw forbidden(caller, { verb: "get", kind: kinds[0] as Kind, namespace, name });
  if (settings.namespaces.length > 0 && !settings.namespaces.includes(namespace))
    throw new Rejection(404, "NotFound", `Refloat does not serve namespace ${namespace}. See WATCH_NAMESPACE.`);

  const [found, twin] = (await Promise.all(allowed.map((kind) => kube.get(kind, id)))).filter(
    (one): one is Awaited<T> => one !== undefined && isDatabase(one),
  );
  const names = allowed.map(({ kind }) => kind).join(" or ");
  if (!found) throw new Rejection(404, "NotFound", `There is no ${names} "${name}" in namespace ${namespace}.`);
  if (twin) throw new Rejection(409, "Ambiguous", `Two objects are named "${name}". Set kind to ${names}.`);
  return found;
}
