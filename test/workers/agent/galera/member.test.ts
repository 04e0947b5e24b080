import { mkdir, mkdtemp, readdir, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { optionLines } from "../../../../shared/engines/mysql/option-file.ts";
import { DeletionProof } from "../../../../shared/repository/deletion/proof.ts";
import { findInstallation, MARIADB, PERCONA } from "../../../../workers/agent/galera/flavours.ts";
import { galeraStatus } from "../../../../workers/agent/galera/galera-server.ts";
import { MemberLog } from "../../../../workers/agent/galera/member-log.ts";
import { httpStatus } from "../../../../workers/agent/galera/peers.ts";
import {
  clearData,
  type GaleraState,
  makeWayForTransfer,
  readPosition,
} from "../../../../workers/agent/galera/start/data-folder.ts";
import { optionFile } from "../../../../workers/agent/galera/start/server-files.ts";
import { encryptingProviderOptions } from "../../../../workers/agent/galera/start/tls-files.ts";
import {
  AVAILABLE_PATH,
  lastReport,
  READY_PATH,
  reportLine,
  SYNCED_PATH,
} from "../../../../workers/agent/protocol/member-report.ts";

const NO_UUID = "00000000-0000-0000-0000-000000000000";

async function dataFolder(folders: string[], state?: GaleraState) {
  const dir = await mkdtemp(join(tmpdir(), "refloat-member-"));
  onTestFinished(() => rm(dir, { recursive: true }));
  for (const name of folders) await mkdir(join(dir, name));
  if (state)
    await writeFile(join(dir, "grastate.dat"), `version: 2.1\nuuid:    ${state.uuid}\nseqno:   ${state.seqno}\n`);
  return dir;
}

describe("a member's position", () => {
  const engine = { uuid: "a", seqno: 7 };
  test.each<[string, string[], GaleraState | undefined, object]>([
    ["is empty beside only scratch space", [".refloat", "lost+found"], undefined, { kind: "empty" }],
    ["is the saved one after a clean stop", ["mysql"], { uuid: "a", seqno: 9 }, { uuid: "a", seqno: 9 }],
    ["is the engine's after a crash", ["mysql"], { uuid: "a", seqno: -1 }, engine],
    ["is the engine's after a crash in DDL", ["mysql"], { uuid: NO_UUID, seqno: -1 }, engine],
    ["keeps a new history that the engine has not seen", ["mysql"], { uuid: "b", seqno: -1 }, { uuid: "b", seqno: 0 }],
    ["is not the engine's for restored data", ["mysql"], undefined, { kind: "restored" }],
    ["is partial in a state transfer", ["mysql", ".sst"], { uuid: "a", seqno: 9 }, { kind: "partial" }],
  ])("%s", async (_, folders, state, position) => {
    expect(await readPosition(await dataFolder(folders, state), async () => engine)).toMatchObject(position);
  });

  test("is partial, not empty, once its data was cleared for a transfer, which spares the scratch space", async () => {
    const dir = await dataFolder(["mysql", ".refloat"], engine);
    await clearData(dir, "partial", DeletionProof.succeeded("a", "a"));
    expect((await readdir(dir)).sort()).toEqual([".refloat", "member.incomplete"]);
    expect(await readPosition(dir, async () => engine)).toEqual({ kind: "partial" });
  });
});

test("before a state transfer, only the donor's placeholders and an empty lost+found make way", async () => {
  const dir = await dataFolder([".refloat", ".refloat/restore-1", "lost+found", "shop"]);
  const kept = [".refloat/restore-1/db.opt", "lost+found/#1234", "shop/db.opt"];
  for (const file of [...kept, ".refloat/db.opt", "lost+found/db.opt"]) await writeFile(join(dir, file), "");
  const entries = async () => (await readdir(dir, { recursive: true })).sort();
  await makeWayForTransfer(dir);
  expect(await entries()).toEqual([".refloat", ".refloat/restore-1", "lost+found", "shop", ...kept].sort());
  await rm(join(dir, "lost+found/#1234"));
  await makeWayForTransfer(dir);
  expect(await entries()).not.toContain("lost+found");
});

test("Percona's server is in ENFORCING unless the user says otherwise, with the settings that this asks for", () => {
  const last = (configuration: string, name: string) => {
    const installation = { flavour: PERCONA, server: "mysqld", provider: "galera.so" };
    const names = { dataDir: "/d", clusterName: "db", name: "db-0", address: "10.0.0.1", memberPassword: "p" };
    const lines = [...optionLines(optionFile({ installation, ...names, configuration }))];
    return lines.findLast(({ option }) => option?.name === name)?.option?.value;
  };
  expect(last("", "pxc_strict_mode")).toBe("ENFORCING");
  expect(last("pxc_strict_mode=PERMISSIVE", "pxc_strict_mode")).toBe("PERMISSIVE");
  expect(last("innodb_autoinc_lock_mode=1", "innodb_autoinc_lock_mode")).toBe("2");
  expect(last("binlog_format=MIXED", "binlog_format")).toBe("ROW");
});

test.each([
  ["Primary", "4", true],
  ["Primary", "2", true],
  ["Primary", "3", false],
  ["non-Primary", "4", false],
])("a member in a %s component with state %s is ready: %s", (wsrep_cluster_status, wsrep_local_state, ready) => {
  expect(galeraStatus({ wsrep_cluster_status, wsrep_local_state, wsrep_ready: "ON" }, "").ready).toBe(ready);
});

test.each([
  [{}, [200, 200, 200]],
  [{ wsrep_local_state: "2" }, [200, 200, 404]],
  [{ wsrep_reject_queries: "ALL" }, [200, 503, 503]],
  [{ pxc_maint_mode: "MAINTENANCE" }, [200, 503, 503]],
])("a ready member with %o answers the probe and the proxies with %o", (variables, answers) => {
  const status = galeraStatus({ wsrep_cluster_state_uuid: "a", wsrep_local_state: "4", ...variables }, "");
  const paths = [READY_PATH, AVAILABLE_PATH, SYNCED_PATH];
  expect(paths.map((path) => httpStatus(path, status))).toEqual(answers);
  expect(paths.map((path) => httpStatus(path, {}))).toEqual([503, 503, 503]);
});

test("the server is told from the programs present, and one without Galera is refused", () => {
  const flavourOf = (...files: string[]) => findInstallation("/usr/bin", (file) => files.includes(file)).flavour;
  expect(flavourOf("/usr/sbin/mysqld", "/usr/sbin/mariadbd", "/usr/lib/galera/libgalera_smm.so")).toBe(MARIADB);
  expect(flavourOf("/usr/sbin/mysqld", "/usr/lib64/galera4/libgalera_smm.so")).toBe(PERCONA);
  expect(() => flavourOf("/usr/sbin/mysqld")).toThrow("spec.pxc.image");
});

test("the end of a busy log holds the true report, and no password", () => {
  const lines: string[] = [];
  const log = new MemberLog((line) => lines.push(line), ["open-sesame"]);
  log.report({ phase: "recovering" });
  for (let count = 0; count < 520; count++) log.serverLine("[ERROR] near 'open-sesame'");
  log.serverLine(reportLine({ phase: "starting", doing: "what a logged query says" }));
  expect(lastReport(lines.slice(-100).join("\n"))).toMatchObject({ phase: "recovering" });
  expect(lines.join() + log.cause()).not.toContain("open-sesame");
});

test.each([
  ["", ""],
  ['wsrep_provider_options="a=1"\nwsrep-provider-options = "b=2; socket.ssl=no; c=3" # why', "b=2;c=3;"],
  ["[galera]\nwsrep_provider_options=a=1 # why\n[sst]\nwsrep_provider_options=b=2", "a=1;"],
])("Galera's options for TLS follow those that %j would have given it", (configuration, kept) => {
  expect(encryptingProviderOptions(configuration).split("socket.ssl=yes;")[0]).toBe(kept);
});
