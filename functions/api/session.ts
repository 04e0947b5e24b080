import { signInRequestSchema } from "../../shared/api/requests.ts";
import { type SessionView, sessionViewSchema } from "../../shared/api/views.ts";
import type { Settings } from "../../shared/settings.ts";
import type { Caller } from "../access/caller.ts";
import { cookieHeaders, refuseCrossSite, tokenInCookie } from "../access/cookie.ts";
import { type Endpoint, endpoint } from "./endpoint.ts";

export const sessionEndpoints: Endpoint[] = [
  endpoint({
    id: "signIn",
    method: "POST",
    path: "/session",
    summary: "Check a token, and keep it in a cookie",
    body: signInRequestSchema,
    answer: sessionViewSchema,
    tokenOf: ({ token }) => token.trim(),
    async handle({ request, caller, settings, body }) {
      // Another site must not sign a browser in as someone else. A client that is no browser sends no Origin.
      if (request.headers.has("origin")) refuseCrossSite(request);
      return Response.json(viewOf(caller, settings), { headers: cookieHeaders(request, body.token.trim()) });
    },
  }),
  endpoint({
    id: "getSession",
    method: "GET",
    path: "/session",
    summary: "Who the caller is",
    answer: sessionViewSchema,
    handle: async ({ caller, settings }) => viewOf(caller, settings),
  }),
  endpoint({
    id: "signOut",
    method: "DELETE",
    path: "/session",
    summary: "Clear the cookie",
    status: 204,
    // Checking the token takes the API server, and one must be able to sign out while that is away.
    open: true,
    async handle({ request }) {
      if (!request.headers.has("authorization") && tokenInCookie(request)) refuseCrossSite(request);
      return new Response(null, { status: 204, headers: cookieHeaders(request, "") });
    },
  }),
];

function viewOf({ user, administrator }: Caller, { enabledKinds }: Settings): SessionView {
  return { user, administrator, ...(enabledKinds.length > 0 && { enabledKinds }) };
}
