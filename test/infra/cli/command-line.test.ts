import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { currentBuild } from "../../../infra/bootstrap/build.mjs";
import { bucketAt, readLocalSecret } from "../../../infra/cli/bucket/open-bucket.ts";
import { targetOf } from "../../../infra/cli/commands/point.ts";
import { adviseRescue, suspectsAmong } from "../../../infra/cli/commands/rescue.ts";
import { readTable } from "../../../infra/cli/commands/restore.ts";
import { argumentsOf } from "../../../infra/cli/program/invocation.ts";
import { Progress, shareIn } from "../../../infra/cli/terminal/progress.ts";
import { columns, inert, inertDocument } from "../../../infra/cli/terminal/text.ts";
import { shellIn } from "../../support/shell.ts";

test("text from elsewhere reaches the terminal without control codes, and JSON still reads back", () => {
  const hostile = "a\x1b]0;title\x07\r\x9b2J\u202e\nb";
  expect(inert(hostile)).toBe("a\\u001b]0;title\\u0007\\u000d\\u009b2J\\u202e b");
  expect(
    columns([
      ["A", "B"],
      ["\x1b", ""],
    ]),
  ).toEqual(["A        B", "\\u001b   -"]);
  const json = inertDocument(JSON.stringify({ hostile }, null, 2));
  expect(json).toMatch(/^[ -~\n]*$/);
  expect(JSON.parse(json)).toEqual({ hostile });
});

test("progress is a bar on a terminal, and elsewhere one line for each new message", () => {
  const drawn = (isTTY: boolean) => {
    const screen: string[] = [];
    const progress = new Progress({ isTTY, columns: 40, write: (text) => screen.push(text) > 0 });
    for (const message of ["Got 512.0 MiB of 2.0 GiB.", "Got 1.0 GiB of 2.0 GiB.", "Replaying."])
      progress.update(message);
    return screen.join("");
  };
  expect(drawn(false)).toBe("Got 512.0 MiB of 2.0 GiB.\nReplaying.\n");
  vi.stubEnv("TERM", "xterm");
  expect(drawn(true)).toContain("\r[##########----------] Got 1.0 GiB of 2\x1b[K");
  expect(["3 of 4 segments", "0 B of 0 B", "none"].map(shareIn)).toEqual([0.75, 0, 0]);
});

test("flags may come before the command, as with kubectl", () => {
  const words = (line: string) => argumentsOf(["node", "/bin/refloat", ...line.split(" ")]).join(" ");
  expect(words("-n shop --context=prod -ojson status db")).toBe("status -n shop --context=prod -ojson db");
  expect(words("backup db -o=json --dry-run=client")).toBe("backup db -o json --dry-run");
  expect(words("--help")).toBe("--help");
});

test("a restore's point is a time, a duration ago, a transaction or a backup, and never a default", () => {
  expect(targetOf({ to: "1h30m" }, 6e6)).toEqual({ type: "date", at: 6e5 });
  expect(targetOf({ to: "2026-03-01T13:00:00+01:00" })).toEqual({ type: "date", at: Date.UTC(2026, 2, 1, 12) });
  expect(targetOf({ before: "0-1-42" })).toEqual({ type: "transaction", gtid: { source: "0", number: 42 } });
  expect(targetOf({ backup: "first" })).toEqual({ type: "backup" });
  expect(() => targetOf({})).toThrow("Say where to restore to");
  expect(() => targetOf({ to: "", backup: "first" })).toThrow('--to "" is not a valid date');
  expect(() => targetOf({ before: "0:1-5" })).toThrow("use --skip");
  expect(readTable("shop.`a=b`=old")).toEqual({ name: "shop.`a=b`", as: "old" });
});

test("the advice is for the one harm that is still in effect, the gentlest way first", () => {
  const change = (gtid: string, operation: string, tables: string[], more = {}) =>
    ({ gtid, operation, tables, destructive: true, timeline: "t", ...more }) as never;
  const advice = (changes, table?: string) => {
    const [only, other] = suspectsAmong(changes);
    const rescue = only && !other ? adviseRescue("db", only, table) : undefined;
    return rescue && (rescue.tables ?? rescue.whole).join(" ");
  };
  const created = change("4", "CREATE TABLE", ["shop.a"], { destructive: false });
  const undone = change("3", "TRUNCATE", ["shop.a"], { undone: true });
  const dropped = change("2", "DROP DATABASE", ["shop.*"]);
  expect(advice([created, undone, dropped], "a")).toBe("restore db --before 2 --table shop.a");
  expect(advice([dropped])).toBe("restore db --before 2");
  expect(advice([undone])).toBe("restore db --before 3 --timeline t --table shop.a");
  expect(advice([change("1", "RENAME TABLE", ["shop.a", "shop.b"], { created: ["shop.b"] })])).toBe(
    "restore db --before 1 --table shop.a",
  );
  expect(advice([created])).toBeUndefined();
  expect(adviseRescue("db", dropped).inPlace?.join(" ")).toBe("restore db --before 2 --schema shop");

  const update = (number: number, more = {}) =>
    change(`0-1-${number}`, "UPDATE", ["shop.a"], { kind: "rows", ...more });
  const undo = (number: number, undone: number) => update(number, { destructive: false, undoes: `0:${undone}` });
  const drop = change("0-1-9", "DROP TABLE", ["shop.a"], { kind: "ddl", statement: "DROP TABLE a" });
  expect(adviseRescue("db", update(5)).undo?.join(" ")).toBe("undo db 0-1-5");
  expect(adviseRescue("db", drop)).toMatchObject({
    undo: undefined,
    inPlace: expect.arrayContaining(["shop.a=shop.a"]),
  });
  expect(advice([update(6), update(5)])).toBeUndefined();
  expect(suspectsAmong([update(6, { xid: 6 }), update(5, { xid: 5 })])).toMatchObject([{ xid: 6 }]);
  expect(suspectsAmong([drop, update(6), update(5)])).toEqual([drop]);
  expect(suspectsAmong([undo(7, 6), update(6), update(5)])).toEqual([update(5)]);
  expect(suspectsAmong([undo(8, 7), undo(7, 6), update(6)])).toEqual([update(6)]);
});

test("a bucket's URL takes its endpoint and credentials from the standard variables", async () => {
  const env = { AZURE_STORAGE_CONNECTION_STRING: "AccountName=me;AccountKey=a2V5==;EndpointSuffix=core.example" };
  const { storage } = await bucketAt("azure://backups/prod/", [], env);
  expect(storage).toMatchObject({ bucket: "backups", prefix: "prod", endpointUrl: "https://me.blob.core.example" });
  expect(await readLocalSecret(env)(storage.accountKey)).toBe("a2V5==");
  expect([{}, { AWS_PROFILE: "prod" }].map((given) => readLocalSecret(given).lendsIdentity)).toEqual([false, true]);
});

describe("the program, with neither a kubeconfig nor credentials", () => {
  const home = mkdtempSync(join(tmpdir(), "cli-"));
  const shell = shellIn(home, {});
  beforeAll(async () => {
    mkdirSync(join(home, "bin"));
    symlinkSync(join(await currentBuild(), "refloat.mjs"), join(home, "bin", "refloat"));
  }, 300_000);
  afterAll(() => rmSync(home, { recursive: true }));

  test.each([
    ["--version", 0, readFileSync("infra/chart/Chart.yaml", "utf8").match(/appVersion: (.*)/)?.[1]],
    ["restore --help", 0, "Examples:"],
    ["restore db --to latest --before 0-1-2", 2, "cannot be used with"],
    ["restore s3://b --to latest", 2, "give --into DIR"],
    ["restore db --to latest --key-file k", 2, "has no effect"],
    ["find db --since yesterday", 2, '--since "yesterday"'],
    ["status -n ''", 2, "It is empty"],
    ["upgrade pg", 2, "--to"],
    ["list https://me:password@example", 2, "s3://BUCKET"],
    ["list s3://b", 4, "AWS_ACCESS_KEY_ID"],
    ["status", 4, "KUBECONFIG"],
    ["sql", 1, "missing required argument"],
  ])("refloat %s exits with %i", async (line, code, words) => {
    const result = await shell.run(`refloat ${line} 2>&1`);
    expect(result).toMatchObject({ code, stdout: expect.stringContaining(words) });
    expect(result.stdout).not.toContain("password@");
  });

  test("bash completes commands, flags and their values", async () => {
    const complete = (words: string) =>
      `COMP_WORDS=(refloat ${words}); COMP_CWORD=$((\${#COMP_WORDS[@]} - 1)); _refloat; echo "\${COMPREPLY[*]}"`;
    const lines = ["res", "restore db --be", "status -o ''", "backup ''"].map(complete);
    expect(await shell.ok(`source <(refloat completion bash); ${lines.join(";")}`)).toBe(
      "restore\n--before\njson yaml\n\n",
    );
  });
});
