import { expect } from "vitest";

/** Calls /api/v1 with a bearer token. */
export function apiClient(url: string, token?: string) {
  async function send(method: string, path: string, body?: object, headers: Record<string, string> = {}) {
    const response = await fetch(`${url}${path.startsWith("/api/") ? "" : "/api/v1"}${path}`, {
      method,
      body: body && JSON.stringify(body),
      headers: {
        ...(token && { authorization: `Bearer ${token}` }),
        ...(body && { "content-type": "application/json" }),
        ...headers,
      },
    });
    const text = await response.text();
    const json = text ? JSON.parse(text) : undefined;
    return { status: response.status, headers: response.headers, json, reason: json?.error?.reason };
  }
  return {
    send,
    post: (path: string, body?: object, headers?: Record<string, string>) => send("POST", path, body, headers),
    status: async (path: string) => (await send("GET", path)).status,
    /** The answer to a GET that must succeed. */
    async get(path: string) {
      const { status, json } = await send("GET", path);
      expect(status, JSON.stringify(json)).toBe(200);
      return json;
    },
  };
}

/** What `/metrics` tells the bearer of a token that it must accept. */
export async function scrape(url: string, token: string) {
  const response = await fetch(`${url}/metrics`, { headers: { authorization: `Bearer ${token}` } });
  const text = await response.text();
  expect(response.status, text).toBe(200);
  return text;
}
