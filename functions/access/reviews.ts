import type { Deputy } from "../../shared/kube/connect.ts";
import { isForbidden, type Kind, type KubeClient, KubeError, type KubeObject } from "../../shared/kube/kube-client.ts";

/** What a SubjectAccessReview asks. An empty namespace means every one. */
export interface Right {
  verb: string;
  kind: Pick<Kind, "apiVersion" | "plural">;
  namespace: string;
  name?: string;
  subresource?: string;
}

/** Whom the API server takes a token for. */
export interface Subject {
  user: string;
  allows(right: Right): Promise<boolean>;
}

interface UserInfo {
  username?: string;
  uid?: string;
  groups?: string[];
  extra?: Record<string, string[]>;
}

interface Review extends KubeObject {
  status?: { authenticated?: boolean; user?: UserInfo; userInfo?: UserInfo; audiences?: string[]; allowed?: boolean };
}

/** Undefined for a token that the API server does not accept, or that was not issued for `audience`. */
export async function reviewToken(
  kube: KubeClient & Deputy,
  token: string,
  audience?: string,
): Promise<Subject | undefined> {
  let status: Review["status"];
  try {
    status = await review(kube, "authentication", "TokenReview", {
      token,
      audiences: audience ? [audience] : undefined,
    });
  } catch (error) {
    if (!isForbidden(error)) throw error;
    // A token for another audience is of no use to the API server itself.
    return audience ? undefined : reviewAsBearer(kube.asBearer(token));
  }
  const { username: user, uid, groups, extra } = status?.user ?? {};
  if (!status?.authenticated || !user || (audience && !status.audiences?.includes(audience))) return undefined;
  return { user, allows: (right) => isAllowed(kube, "SubjectAccessReview", right, { user, uid, groups, extra }) };
}

/** An install without cluster-wide rights may not review tokens, but every bearer may ask about itself. */
async function reviewAsBearer(bearer: KubeClient): Promise<Subject | undefined> {
  try {
    const user = (await review(bearer, "authentication", "SelfSubjectReview"))?.userInfo?.username;
    if (!user || user === "system:anonymous") return undefined;
    return { user, allows: (right) => isAllowed(bearer, "SelfSubjectAccessReview", right) };
  } catch (error) {
    if (error instanceof KubeError && (error.status === 401 || error.status === 403)) return undefined;
    throw error;
  }
}

export function groupOf({ apiVersion }: Right["kind"]): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/")));
}

async function isAllowed(kube: KubeClient, asking: string, right: Right, subject?: object): Promise<boolean> {
  const { kind, ...rest } = right;
  const resourceAttributes = { ...rest, group: groupOf(kind), resource: kind.plural };
  return (await review(kube, "authorization", asking, { ...subject, resourceAttributes }))?.allowed === true;
}

async function review(kube: KubeClient, group: string, kind: string, spec?: object): Promise<Review["status"]> {
  const reviewKind: Kind<Review> = { apiVersion: `${group}.k8s.io/v1`, kind, plural: `${kind.toLowerCase()}s` };
  return (await kube.create(reviewKind, { metadata: { name: "" }, spec })).status;
}
