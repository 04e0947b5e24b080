export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

export interface Metadata {
  name: string;
  namespace: string;
  uid: string;
  resourceVersion: string;
  creationTimestamp: string;
  generation?: number;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
}

/** An object as the API server returns it: plain JSON, with unknown fields kept. */
export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
  status?: unknown;
}

/** An object about to be created. The client fills in `apiVersion` and `kind`. */
export interface NewObject {
  metadata: Partial<Metadata> & { name: string };
  [field: string]: unknown;
}

export interface Kind<T extends KubeObject = KubeObject> {
  /** Such as `v1` or `pxc.percona.com/v1`. */
  apiVersion: string;
  kind: string;
  plural: string;
  /** Carries the object's type; never set. */
  readonly type?: T;
}

/** Names one object. The namespace is empty for a cluster-wide one. */
export interface ObjectName {
  namespace: string;
  name: string;
}

export interface ListOptions {
  /** All namespaces when left out. */
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
  /** From the API server's memory, which may lag a moment. Otherwise a selector can make it read the whole kind. */
  cached?: boolean;
  /** Leaves out objects whose field has another value, where the CRD lets the server do so. Callers still filter. */
  narrowTo?: { field: string; value: string };
}

export interface DeleteOptions {
  preconditions?: { uid?: string; resourceVersion?: string };
  propagationPolicy?: "Background" | "Foreground" | "Orphan";
}

/** Every call is bounded in time, and throws KubeError when the server says no. */
export interface KubeClient {
  /** The time by the API server, as of its last answer, where this process's own clock is clearly wrong. */
  now?(): number;
  get<T extends KubeObject>(kind: Kind<T>, id: ObjectName): Promise<T | undefined>;
  /** Follows every page. A kind whose CRD is not installed has no objects. */
  list<T extends KubeObject>(kind: Kind<T>, options?: ListOptions): Promise<T[]>;
  create<T extends KubeObject>(kind: Kind<T>, object: NewObject): Promise<T>;
  /** Has the API server admit and validate the object as `create` would, and store nothing. */
  dryRunCreate(kind: Kind, object: NewObject): Promise<void>;
  /** Server-side apply under Refloat's field manager. */
  apply<T extends KubeObject>(kind: Kind<T>, object: NewObject): Promise<T>;
  /** A JSON merge patch. With `metadata.resourceVersion` in it, a stale patch is a conflict. */
  patch<T extends KubeObject>(kind: Kind<T>, id: ObjectName, patch: object): Promise<T>;
  /** Replaces the status. It is a conflict if the object changed since it was read. */
  replaceStatus<T extends KubeObject>(kind: Kind<T>, object: T): Promise<T>;
  /** An object that is already gone is no error. */
  delete(kind: Kind, id: ObjectName, options?: DeleteOptions): Promise<void>;
  /** Asks the API server how it serves a kind that only a user has named. Undefined if it does not. */
  findKind(apiVersion: string, kind: string): Promise<(Kind & { namespaced: boolean }) | undefined>;
  /** The end of a container's log, or undefined if it has none yet. */
  podLog(
    id: ObjectName,
    options: { container: string; tailLines: number; previous?: boolean },
  ): Promise<string | undefined>;
  /** Runs `use` while a loopback port leads to a pod's port through the API server, as with `kubectl port-forward`. */
  withPortForward<T>(
    pod: ObjectName,
    port: number,
    use: (address: { host: string; port: number }) => Promise<T>,
  ): Promise<T>;
}

export class KubeError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.name = "KubeError";
    this.status = status;
  }
}

/** True for a stale write, and for creating what already exists. */
export function isConflict(error: unknown): boolean {
  return error instanceof KubeError && error.status === 409;
}

export function isForbidden(error: unknown): error is KubeError {
  return error instanceof KubeError && error.status === 403;
}

export function isNotFound(error: unknown): error is KubeError {
  return error instanceof KubeError && error.status === 404;
}

/** A namespace that is being deleted takes no new object. */
export function isNamespaceTerminating(error: unknown): boolean {
  return isForbidden(error) && error.message.includes("being terminated");
}

/** For `catch`. */
export function unlessForbidden(error: unknown): undefined {
  if (isForbidden(error)) return undefined;
  throw error;
}
