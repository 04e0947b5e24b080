import { parse, serialize } from "hono/utils/cookie";
import { Rejection } from "../api/rejection.ts";

/* The cookie holds the token itself, so that every replica can check it, and a revoked token ends the session. */

const LIFE_SECONDS = 12 * 3600;
/** A browser keeps 4096 bytes a cookie, and some identity providers' tokens are longer. */
const PIECE = 3500;
const PIECES = [0, 1, 2];

export function tokenInCookie(request: Request): string | undefined {
  const cookies = parse(request.headers.get("cookie") ?? "");
  return PIECES.map((piece) => cookies[cookieName(request, piece)] ?? "").join("") || undefined;
}

/** The headers that keep a token in the browser. An empty token clears it. */
export function cookieHeaders(request: Request, token: string): Headers {
  if (token.length > PIECE * PIECES.length)
    throw new Rejection(400, "BadRequest", "The token is too long for a cookie. Sign in with a shorter one.");
  const secure = (request.headers.get("origin") ?? request.url).startsWith("https:");
  const headers = new Headers();
  for (const piece of PIECES) {
    const value = token.slice(piece * PIECE, (piece + 1) * PIECE);
    const options = {
      path: "/",
      httpOnly: true,
      sameSite: "Strict",
      secure,
      maxAge: value ? LIFE_SECONDS : 0,
    } as const;
    headers.append("set-cookie", serialize(cookieName(request, piece), value, options));
  }
  return headers;
}

/**
 * Whether another site may have sent the request. SameSite does not keep out a sibling host or port, and a page
 * can set neither of these headers.
 */
export function isCrossSite({ headers, method, url }: Request): boolean {
  const reads = method === "GET" || method === "HEAD";
  const site = headers.get("sec-fetch-site");
  if (site)
    return !(site === "same-origin" || (reads && (site === "none" || headers.get("sec-fetch-dest") === "document")));
  const origin = headers.get("origin");
  if (!origin) return !reads;
  return !URL.canParse(origin) || new URL(origin).host !== new URL(url).host;
}

export function refuseCrossSite(request: Request): void {
  if (!isCrossSite(request)) return;
  const mend = "Use Refloat's own page, or send the token in an Authorization header.";
  throw new Rejection(403, "CrossSite", `The cookie does not count on a request from another site. ${mend}`);
}

/** Browsers share a host's cookies among its ports, where several stacks and port-forwards may listen. */
function cookieName({ url }: Request, piece: number): string {
  return `refloat${new URL(url).port}-${piece}`;
}
