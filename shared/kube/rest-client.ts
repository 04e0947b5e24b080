import {
  type Kind,
  type KubeClient,
  KubeError,
  type KubeObject,
  type ListOptions,
  type NewObject,
  type ObjectName,
} from "./kube-client.ts";
import { narrowing } from "./narrow-list.ts";
import type { ApiRequest, Transport } from "./transport.ts";

const FIELD_MANAGER = "refloat";
const PAGE_SIZE = 250;

export interface Page<T> {
  items: T[];
  metadata: { resourceVersion: string; continue?: string };
}

export function restClient(transport: Transport): KubeClient {
  const write = async <T>(request: ApiRequest): Promise<T> =>
    JSON.parse(await transport.send({ ...request, query: { fieldManager: FIELD_MANAGER, ...request.query } }));

  const kinds = new Map<string, Kind & { namespaced: boolean }>();

  return {
    now: transport.now,
    withPortForward: transport.withPortForward,
    async findKind(apiVersion, kind) {
      const id = `${apiVersion} ${kind}`;
      // `apiVersion` comes from a user's spec, and becomes part of a path.
      if (kinds.has(id) || !/^([a-z0-9][a-z0-9.-]*\/)?[a-z0-9][a-z0-9-]*$/.test(apiVersion)) return kinds.get(id);
      const path = `/${apiVersion.includes("/") ? "apis" : "api"}/${apiVersion}`;
      const answer = JSON.parse((await unless([404], transport.send({ method: "GET", path }))) ?? "{}");
      const resources: { name: string; kind: string; namespaced: boolean }[] = answer.resources ?? [];
      const found = resources.find((resource) => resource.kind === kind && !resource.name.includes("/"));
      if (found) kinds.set(id, { apiVersion, kind, plural: found.name, namespaced: found.namespaced });
      return kinds.get(id);
    },
    async get(kind, id) {
      if (!canExist(id)) return undefined;
      const answer = await unless([404], transport.send({ method: "GET", path: objectPath(kind, id) }));
      return answer === undefined ? undefined : JSON.parse(answer);
    },
    list: narrowing(async <T extends KubeObject>(kind: Kind<T>, options: ListOptions = {}) => {
      const collect = async (): Promise<T[]> => {
        const all: T[] = [];
        for await (const page of listPages(transport, kind, options)) all.push(...page.items);
        return all;
      };
      return (await unless([404], collect())) ?? [];
    }),
    create: (kind, object) =>
      write({ method: "POST", path: collectionPath(kind, object.metadata.namespace), body: typed(kind, object) }),
    async dryRunCreate(kind, object) {
      const path = collectionPath(kind, object.metadata.namespace);
      await write({ method: "POST", path, query: { dryRun: "All" }, body: typed(kind, object) });
    },
    apply: (kind, object) =>
      write({
        method: "PATCH",
        path: objectPath(kind, { namespace: object.metadata.namespace ?? "", name: object.metadata.name }),
        query: { force: true },
        body: typed(kind, object),
        contentType: "application/apply-patch+yaml",
      }),
    patch: (kind, id, body) =>
      write({ method: "PATCH", path: objectPath(kind, id), body, contentType: "application/merge-patch+json" }),
    replaceStatus: (kind, object) =>
      write({ method: "PUT", path: `${objectPath(kind, object.metadata)}/status`, body: object }),
    async delete(kind, id, options) {
      // Without a name, the same request would delete the whole collection.
      if (!canExist(id)) return;
      const body = { apiVersion: "v1", kind: "DeleteOptions", ...options };
      await unless([404], transport.send({ method: "DELETE", path: objectPath(kind, id), body }));
    },
    podLog(id, query) {
      const path = `${objectPath({ apiVersion: "v1", kind: "Pod", plural: "pods" }, id)}/log`;
      // 400 is the answer for a container that has not started.
      return unless([400, 404], transport.send({ method: "GET", path, query }));
    },
  };
}

export async function* listPages<T extends KubeObject>(
  transport: Transport,
  kind: Kind<T>,
  { namespace, labelSelector, fieldSelector, cached }: ListOptions,
): AsyncIterable<Page<T>> {
  let next: string | undefined;
  do {
    const resourceVersion = cached && !next ? "0" : undefined;
    const query = { labelSelector, fieldSelector, resourceVersion, limit: PAGE_SIZE, continue: next };
    const page: Page<T> = JSON.parse(
      await transport.send({ method: "GET", path: collectionPath(kind, namespace), query }),
    );
    // The items of built-in kinds come without their kind.
    yield { ...page, items: page.items.map((item) => ({ ...item, apiVersion: kind.apiVersion, kind: kind.kind })) };
    next = page.metadata.continue;
  } while (next);
}

export function collectionPath({ apiVersion, plural }: Kind, namespace: string | undefined): string {
  const root = apiVersion.includes("/") ? "apis" : "api";
  const scope = namespace ? `/namespaces/${encodeURIComponent(namespace)}` : "";
  return `/${root}/${apiVersion}${scope}/${plural}`;
}

function objectPath(kind: Kind, id: ObjectName): string {
  if (!canExist(id)) throw new KubeError(404, `No ${kind.kind} can be named "${id.name}"`);
  return `${collectionPath(kind, id.namespace)}/${encodeURIComponent(id.name)}`;
}

/** Names come from users' specs, and these would turn an object's path into another path. */
function canExist({ name }: ObjectName): boolean {
  return Boolean(name) && name !== "." && name !== ".." && !/[/%]/.test(name);
}

function typed({ apiVersion, kind }: Kind, object: NewObject): object {
  return { ...object, apiVersion, kind };
}

async function unless<T>(statuses: number[], answer: Promise<T>): Promise<T | undefined> {
  try {
    return await answer;
  } catch (error) {
    if (error instanceof KubeError && statuses.includes(error.status)) return undefined;
    throw error;
  }
}
