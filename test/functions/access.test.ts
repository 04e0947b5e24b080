import { afterEach, describe, expect, it, vi } from "vitest";
import { cookieHeaders, isCrossSite, tokenInCookie } from "../../functions/access/cookie.ts";
import { Gate } from "../../functions/access/gate.ts";
import { rateLimit } from "../../functions/access/rate-limit.ts";
import { apiRoutes } from "../../functions/api/api.ts";
import { backupKind } from "../../shared/resources/operations/backup.ts";
import { readSettings } from "../../shared/settings.ts";

const request = (method: string, headers: Record<string, string> = {}, url = "http://refloat.test:8080/x") =>
  new Request(url, { method, headers });

afterEach(() => vi.useRealTimers());

describe("the cookie", () => {
  it.each([
    ["POST", { "sec-fetch-site": "same-origin", origin: "https://behind-a-proxy.test" }, false],
    ["POST", { origin: "http://refloat.test:8080" }, false],
    ["GET", {}, false],
    ["GET", { "sec-fetch-site": "none" }, false],
    ["GET", { "sec-fetch-site": "same-site", "sec-fetch-dest": "document" }, false],
    ["GET", { "sec-fetch-site": "same-site", "sec-fetch-dest": "script" }, true],
    ["GET", { origin: "http://other.test" }, true],
    ["POST", { "sec-fetch-site": "cross-site", "sec-fetch-dest": "document" }, true],
    ["POST", { origin: "http://refloat.test:8081" }, true],
    ["PUT", { origin: "null" }, true],
    ["DELETE", {}, true],
  ])("on a %s with %j is cross-site: %s", (method, headers, expected) => {
    expect(isCrossSite(request(method, headers))).toBe(expected);
  });

  it("carries a token that is longer than one cookie, is Secure behind TLS, and stays with its port", () => {
    const token = "abcdefg.".repeat(800);
    const set = cookieHeaders(request("POST", { origin: "https://refloat.test" }), token).getSetCookie();
    expect(set.filter((one) => one.length > 4096 || !one.includes("; Secure"))).toEqual([]);
    const cookie = set.map((one) => one.split(";")[0]).join("; ");
    expect(tokenInCookie(request("GET", { cookie }))).toBe(token);
    expect(tokenInCookie(request("GET", { cookie }, "http://refloat.test:9090/"))).toBeUndefined();
  });
});

it("signing out clears the cookie while the API server is away, but not for another site", async () => {
  const gate = new Gate({
    ownTokens: [],
    review: () => Promise.reject(new Error("away")),
    rate: { perSecond: 9, burst: 9 },
  });
  const routes = apiRoutes({} as never, gate).onError(() => new Response(null, { status: 403 }));
  const signOut = (site: string) =>
    routes.fetch(
      request(
        "DELETE",
        { cookie: "refloat8080-0=token", "sec-fetch-site": site },
        "http://refloat.test:8080/api/v1/session",
      ),
    );
  expect((await signOut("same-origin")).headers.getSetCookie()[0]).toMatch(/^refloat8080-0=; Max-Age=0/);
  expect((await signOut("cross-site")).headers.getSetCookie()).toEqual([]);
});

describe("the gate", () => {
  function gateOver(server: { valid: boolean; allowed: boolean }) {
    vi.useFakeTimers({ toFake: ["performance"] });
    const subject = { user: "ann", allows: async () => server.allowed };
    const review = async (token: string) => (token === "good" && server.valid ? subject : undefined);
    return new Gate({ ownTokens: [undefined], review, rate: { perSecond: 50, burst: 200 } });
  }

  it("stops a write as soon as its right is revoked, and reads and the token within ten seconds", async () => {
    const server = { valid: true, allowed: true };
    const gate = gateOver(server);
    const may = async (verb: string) =>
      (await gate.admitToken("good")).may({ verb, kind: backupKind, namespace: "shop" });
    expect([await may("list"), await may("create")]).toEqual([true, true]);
    server.allowed = false;
    expect([await may("list"), await may("create")]).toEqual([true, false]);
    vi.advanceTimersByTime(10_001);
    expect(await may("list")).toBe(false);
    server.valid = false;
    vi.advanceTimersByTime(10_001);
    await expect(may("list")).rejects.toMatchObject({ status: 401 });
  });

  it("limits wrong tokens without shutting out one that it has accepted", async () => {
    const gate = gateOver({ valid: true, allowed: true });
    await gate.admitToken("good");
    vi.advanceTimersByTime(10_001);
    const statuses = [];
    for (let n = 0; n < 102; n++) statuses.push(await gate.admitToken(`wrong-${n}`).catch(({ status }) => status));
    expect(statuses.slice(98)).toEqual([401, 401, 429, 429]);
    expect((await gate.admitToken("good")).user).toBe("ann");
  });

  it("takes no short token as the administrator's, and does not repeat it", () => {
    expect(() => readSettings({ REFLOAT_TOKEN: "hunter2" })).toThrow(/^REFLOAT_TOKEN is too short(?!.*hunter2)/);
  });
});

it("a caller's allowance refills with time, up to its burst", () => {
  const spend = rateLimit({ perSecond: 2, burst: 4 });
  spend("ann", 4, 0);
  expect(() => spend("ann", 1, 400)).toThrow(/Too many/);
  spend("bob", 1, 400);
  spend("ann", 1, 500);
  expect(() => spend("ann", 5, 60_000)).toThrow(/Too many/);
});
