import { describe, expect, it, onTestFinished } from "vitest";
import type { WebhookState } from "../../../../shared/resources/policy/notifications.ts";
import type { Problem } from "../../../../shared/resources/policy/protection.ts";
import { readSettings } from "../../../../shared/settings.ts";
import { findDestination } from "../../../../workers/protection/alert/destination.ts";
import { payloadOf, signed } from "../../../../workers/protection/alert/payload.ts";
import { post } from "../../../../workers/protection/alert/post.ts";
import { raiseAlerts } from "../../../../workers/protection/alert/raise.ts";
import { startReceiver } from "../../../support/webhook-receiver.ts";
import { ms, policyOf, time } from "../schedule/objects.ts";

const WEBHOOK = { name: "on-call", secretName: "hook" };
const POLICY = policyOf({ notifications: [WEBHOOK] });
const problem = (type: string, more = {}): Problem => ({
  type,
  reason: "Why",
  message: "It broke.",
  since: time("01:00"),
  ...more,
});

/** The webhook's state after these problems were found, one list a second. */
function after(...rounds: Problem[][]) {
  let states: WebhookState[] = [];
  for (const [second, problems] of rounds.entries()) {
    states =
      raiseAlerts(POLICY, states, { problems, stallPatienceMs: 2000, now: ms("01:00") + second * 1000 })
        .notifications ?? [];
  }
  return states[0] as WebhookState;
}
const told = (...rounds: Problem[][]) =>
  after(...rounds).pending.map(({ resolved, problem }) => `${resolved ? "-" : "+"}${problem.type}`);

describe("an alert", () => {
  it("is raised once and resolved once, and not for a problem that is no event", () => {
    const problems = [problem("ArchiveGap"), problem("NoBackup")];
    expect(told(problems, problems, [], [], problems)).toEqual(["+ArchiveGap", "-ArchiveGap", "+ArchiveGap"]);
  });

  it("is raised for each failed drill, but for backups only when the reason changes", () => {
    expect(told([problem("DrillFailed", { object: "a" })], [problem("DrillFailed", { object: "b" })])).toHaveLength(2);
    const backups = [{ object: "a" }, { object: "b" }, { object: "c", reason: "Other" }].map((more) => [
      problem("BackupFailed", more),
    ]);
    expect(after(...backups).pending.map(({ problem }) => problem.object)).toEqual(["a", "c"]);
  });

  it("is not raised for an archive that stalls only for a moment", () => {
    const stalled = [problem("ArchiveStalled")];
    expect(told(stalled, stalled, [])).toEqual([]);
    expect(told(stalled, stalled, stalled, [])).toEqual(["+ArchiveStalled", "-ArchiveStalled"]);
  });

  it("gives way to newer ones when fifty are pending, which is counted", () => {
    const { pending, dropped } = after(
      ...Array.from({ length: 60 }, (_, round) => (round % 2 ? [] : [problem("ArchiveGap")])),
    );
    expect([new Set(pending.map(({ id }) => id)).size, dropped, pending.at(-1)?.resolved]).toEqual([50, 10, true]);
  });

  it("keeps a user's text from becoming Slack's mentions or links", () => {
    const alert = {
      id: "1",
      time: time("01:00"),
      resolved: false,
      problem: problem("DrillFailed", { message: "a <!channel> & b" }),
    };
    expect(JSON.parse(payloadOf(alert, POLICY, "Slack").body)).toEqual({
      text: "[FIRING] DrillFailed on default/cluster1\na &lt;!channel&gt; &amp; b",
      mrkdwn: false,
    });
  });
});

describe("a destination", () => {
  // This only decides; nothing is sent.
  const find = (hosts: string, secret: Record<string, string>, format?: "Slack") =>
    findDestination(
      { ...WEBHOOK, format },
      async ({ secretKey }) => secret[secretKey],
      readSettings({ REFLOAT_WEBHOOK_HOSTS: hosts }).webhookHosts,
    );

  it.each([
    ["hooks.example", "https://HOOKS.example:8443/x", true],
    ["hooks.example:443", "https://hooks.example/x", true],
    ["a.example, *.b.example", "https://x.y.b.example/x", true],
    ["[::1]:80", "http://[0:0:0:0:0:0:0:1]/x", true],
    ["", "https://hooks.example/x", false],
    ["hooks.example:443", "http://hooks.example/x", false],
    ["hooks.example", "https://hooks.example.other.example/x", false],
    ["hooks.example", "https://hooks.example@other.example/x", false],
    ["*.b.example", "https://notb.example/x", false],
    ["*.b.example", "https://b.example/x", false],
  ])("among the hosts %j, %s is allowed: %s", async (hosts, url, allowed) => {
    const reason = await find(hosts, { url, signingKey: "k" }).then(
      () => "Allowed",
      (error) => error.reason,
    );
    expect(reason).toBe(allowed ? "Allowed" : "WebhookHostNotAllowed");
  });

  it("needs a web address, and a signing key unless it is Slack's", async () => {
    const url = "https://hooks.example/x\n";
    await expect(find("hooks.example", { url: "ftp://hooks.example/x" })).rejects.toThrow("is no URL");
    await expect(find("hooks.example", { url })).rejects.toThrow("signingKey");
    expect(await find("hooks.example", { url }, "Slack")).toEqual({ url: new URL(url) });
    expect(String((await find("hooks.example", { url, signingKey: `whsec_${btoa("key")}` })).signingKey)).toBe("key");
  });

  it.each(["*", "https://hooks.example", "hooks.example/x", "hooks.example:70000"])(
    "cannot be allowed by %s",
    (hosts) => {
      expect(() => readSettings({ REFLOAT_WEBHOOK_HOSTS: hosts })).toThrow("HOST, HOST:PORT or *.DOMAIN");
    },
  );

  it("is not left by a redirect, and its path shows in no cause", async () => {
    const [first, second] = [await startReceiver(), await startReceiver()];
    onTestFinished(second.stop);
    const send = () =>
      post(new URL(first.url), signed({ headers: {}, body: "{}" }, "1", Buffer.from(first.signingKey), Date.now()));
    expect(await send()).toBeUndefined();
    first.answerWith(307, { location: second.url });
    const causes = [await send()];
    first.stop();
    causes.push(await send());
    expect(causes).toEqual([
      expect.stringContaining("307. Redirects are not followed"),
      expect.stringContaining("ECONNREFUSED"),
    ]);
    expect(causes.join()).not.toContain("hidden-path");
    expect(second.requests).toEqual([]);
  });
});
