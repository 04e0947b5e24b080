import type { Kind } from "../../shared/kube/kube-client.ts";
import type { WorkKey } from "../../shared/queue/work-key.ts";
import { Rejection } from "../api/rejection.ts";
import { groupOf, type Right } from "./reviews.ts";

export interface Caller {
  user: string;
  administrator: boolean;
  may(right: Right): Promise<boolean>;
}

/** What a list shows: an object, a view of one, or a queue's key. */
type Placed = Pick<WorkKey, "kind" | "namespace">;

const REVIEWS_AT_ONCE = 16;

export async function demand(caller: Caller, ...rights: Right[]): Promise<void> {
  for (const right of rights) if (!(await caller.may(right))) throw forbidden(caller, right);
}

export function forbidden({ user }: Caller, { verb, kind, namespace, name, subresource }: Right): Rejection {
  const resource = [kind.plural, groupOf(kind)].filter(Boolean).join(".") + (subresource ? `/${subresource}` : "");
  const what = `${verb} ${resource}${name ? ` "${name}"` : ""} in namespace ${namespace}`;
  return new Rejection(403, "Forbidden", `${user} may not ${what}. Ask for a Role that allows it.`);
}

/** The items whose kind the caller may list in their namespace. It asks once a kind where that is allowed everywhere. */
export async function listable<T extends Placed>(
  caller: Caller,
  items: readonly T[],
  kindOf: (name: string) => Kind,
): Promise<T[]> {
  const places = new Map<string, Set<string>>();
  for (const { kind, namespace } of items) places.set(kind, (places.get(kind) ?? new Set<string>()).add(namespace));
  for (const [name, namespaces] of places) {
    const mayList = (namespace: string): Promise<boolean> =>
      caller.may({ verb: "list", kind: kindOf(name), namespace });
    if (await mayList("")) continue;
    const unasked = [...namespaces].values();
    const askOn = async (): Promise<void> => {
      for (const namespace of unasked) if (!(await mayList(namespace))) namespaces.delete(namespace);
    };
    await Promise.all(Array.from({ length: REVIEWS_AT_ONCE }, askOn));
  }
  return items.filter(({ kind, namespace }) => places.get(kind)?.has(namespace));
}
