import fc from "fast-check";
import { expect, test } from "vitest";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { alsoKey, REVISION_KEY } from "../../../../workers/agent/protocol/member-settings.ts";
import { isAtRest, planRotation, type Rotation } from "../../../../workers/hosts/pxc/passwords/plan-rotation.ts";
import { chainOf } from "../../../../workers/hosts/pxc/tls/bundle.ts";
import { issueAuthority, issueCertificate } from "../../../../workers/hosts/pxc/tls/issue.ts";
import { type Bundles, nextTls } from "../../../../workers/hosts/pxc/tls/plan-tls.ts";
import { certificateRequest } from "../../../../workers/hosts/pxc/tls/request.ts";
import { revisionOf } from "../../../../workers/hosts/pxc/tls/tls-secret.ts";

const SEEDED = { seed: 7, numRuns: 100 };
const clusterWith = (spec: object) => ({ metadata: { name: "db", namespace: "shop" }, spec }) as PxcCluster;

test("whatever the order of edits, reloads and tasks, no member refuses a password that a running task was given", () => {
  const moves = ["worker", "worker", "edit", "revert", "reload 0", "reload 1", "start task", "end task"] as const;
  const play = (script: (typeof moves)[number][]) => {
    let internal: Record<string, string | undefined> = { root: "first" };
    let rotation: Rotation | undefined;
    let wanted = { root: "first" };
    const loaded = [internal, internal];
    const tasks: { name: string; uid: string; password?: string }[] = [];
    const calm = Array.from({ length: 12 }, () => ["end task", "reload 0", "reload 1", "worker"] as const).flat();
    for (const [at, move] of [...script, ...script.map(() => "end task"), ...calm].entries()) {
      if (move === "edit") wanted = { root: `edit ${at}` };
      if (move === "revert") wanted = { root: "first" };
      if (move.startsWith("reload")) loaded[Number(move.at(-1))] = internal;
      if (move === "start task") tasks.push({ name: "task", uid: String(at), password: internal.root });
      if (move === "end task") tasks.shift();
      if (move === "worker" && !isAtRest(wanted, internal, rotation)) {
        const members = loaded.map((files) => ({ name: "", serves: true, reached: atob(files[REVISION_KEY] ?? "") }));
        const step = planRotation({ wanted, internal, rotation, members, holders: tasks, newRevision: String(at) });
        if (step.next === "write") {
          const merged = Object.entries({ ...internal, ...step.data });
          internal = Object.fromEntries(merged.flatMap(([key, value]) => (value ? [[key, value]] : [])));
          rotation = step.rotation;
        }
      }
      const given = [internal.root, ...tasks.map(({ password }) => password)];
      for (const files of loaded)
        expect(given.filter((password) => password !== files.root && password !== files[alsoKey("root")])).toEqual([]);
    }
    expect([rotation, internal, ...loaded]).toEqual([undefined, wanted, wanted, wanted]);
  };
  fc.assert(fc.property(fc.array(fc.constantFrom(...moves), { maxLength: 60, size: "max" }), play), SEEDED);
});

test("a stopped cluster takes new passwords at once, also half way through a rotation", () => {
  const internal = { root: "old", [alsoKey("root")]: "new", [REVISION_KEY]: "1" };
  const rotation: Rotation = { step: "accept", users: ["root"], revision: "1", holders: [] };
  expect(
    planRotation({ wanted: { root: "newer" }, internal, rotation, members: [], holders: [], newRevision: "2" }),
  ).toMatchObject({ data: { root: "newer", [alsoKey("root")]: null, [REVISION_KEY]: null }, rotation: undefined });
});

test("whatever the order of reloads and changes of authority, every member trusts every other", async () => {
  const request = certificateRequest(clusterWith({}));
  const choices: Bundles[] = [];
  for (const name of ["a", "b", "c"]) {
    const bundle = await issueCertificate(await issueAuthority(name, 1e9, Date.now()), request, Date.now());
    choices.push({ client: bundle, cluster: bundle });
  }
  const known = new Map<string, boolean>();
  const trusts = (ca = "", cert = "") => {
    if (!known.has(ca + cert)) known.set(ca + cert, chainOf({ ca, cert }) !== undefined);
    return known.get(ca + cert);
  };
  const moves = ["worker", "worker", "reload 0", "reload 1", "want 0", "want 1", "want 2"] as const;
  const play = (script: (typeof moves)[number][]) => {
    let wanted = choices[0];
    const fresh = () => nextTls({ encrypted: false }, { wanted, stopped: true, confirmed: true });
    let state = fresh();
    const loaded = [state, state];
    for (const move of [...script, ...Array.from({ length: 4 }, () => ["reload 0", "reload 1", "worker"]).flat()]) {
      if (move.startsWith("want")) wanted = choices[Number(move.at(-1))];
      if (move.startsWith("reload")) loaded[Number(move.at(-1))] = state;
      const confirmed = loaded.every((member) => revisionOf(member) === revisionOf(state));
      if (move === "worker") state = nextTls(state, { wanted, stopped: false, confirmed });
      // A member that starts now reads the present state.
      const all = [...loaded, state].map(({ bundles }) => bundles?.cluster);
      expect(all.every((one) => all.every((other) => trusts(one?.ca, other?.cert)))).toBe(true);
    }
    expect(state).toEqual(fresh());
  };
  fc.assert(fc.property(fc.array(fc.constantFrom(...moves), { maxLength: 25, size: "max" }), play), {
    ...SEEDED,
    numRuns: 20,
  });
});

test.each([
  [{ SANs: ["two words"] }, "spec.tls.SANs[0]"],
  [{ certValidityDuration: "soon" }, "spec.tls.certValidityDuration"],
  [{ certValidityDuration: "48h", caValidityDuration: "24h" }, "longer than caValidityDuration"],
])("spec.tls %o is refused", (tls, message) => {
  expect(() => certificateRequest(clusterWith({ tls }))).toThrow(message);
});
