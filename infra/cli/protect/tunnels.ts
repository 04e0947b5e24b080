import type { Address } from "../../../workers/agent/engines/access.ts";
import type { Session } from "../session.ts";
export function throughTunnels<T>(
  session: Session,
  [next, ...rest]: Address[],
  open: Address[],
  use: (members: Address[]) => Promise<T>,
): Promise<T> {
  if (!next) return use(open);
  const pod = { namespace: session.namespace, name: next.name ?? "" };
  return session.kube.withPortForward(pod, next.port, (address) =>
    throughTunnels(session, rest, [...open, { ...next, ...address }], use),
  );
}
