import type { ObjectName } from "../../../shared/kube/kube-client.ts";

const ALPHABET = "bcdfghjklmnpqrstvwxz2456789";
const WORKS_PREFIX = "karmada-es-";

export const BINDING_FINALIZER = "karmada.io/binding-controller";
export const WORK_FINALIZER = "karmada.io/execution-controller";
/** Labels of a manifest, which name its Work. */
export const WORK_NAMESPACE = "work.karmada.io/namespace";
export const WORK_NAME = "work.karmada.io/name";
/** On a template: "overwrite" takes over an object that a member already has. */
export const CONFLICT_RESOLUTION = "work.karmada.io/conflict-resolution";
/** On a database's Work: the uid that it has in the member, which its backups and timelines carry. */
export const MEMBER_UID = "refloat.dev/member-uid";
/** On an operation's Work: the uid of the template that it was made from. */
export const TEMPLATE_UID = "refloat.dev/template-uid";

/** Karmada's hash: 32-bit FNV-1a, with a letter for each decimal digit. */
function hash(text: string): string {
  const sum = Buffer.from(text).reduce((value, byte) => Math.imul(value ^ byte, 0x01000193), 0x811c9dc5) >>> 0;
  return [...String(sum)].map((digit) => ALPHABET[digit.charCodeAt(0) % ALPHABET.length]).join("");
}

export function workName({ kind, namespace, name }: ObjectName & { kind: string }): string {
  return `${name}-${hash(`${namespace}-${name}-${kind}`.toLowerCase())}`;
}

/** Two bindings can share this key, such as `a-b/c` and `a/b-c`. Only a Work's annotations say whose it is. */
export function bindingKey({ namespace, name }: ObjectName): string {
  return hash(`${namespace}-${name}`);
}

export function worksNamespace(member: string): string {
  return WORKS_PREFIX + member;
}

/** Empty for a namespace that belongs to no member. */
export function memberOf({ metadata: { namespace } }: { metadata: ObjectName }): string {
  return namespace.startsWith(WORKS_PREFIX) ? namespace.slice(WORKS_PREFIX.length) : "";
}
