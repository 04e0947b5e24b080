// `npm run bench -- [--json FILE] [-t TEST] [FILTER]`. Vitest has no flag for figures, so the file's name travels in the environment.
import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { tableOf } from "./table.mjs";

const options = { json: { type: "string" }, test: { type: "string", short: "t" } };
const { values, positionals } = parseArgs({ options, allowPositionals: true });
const scratch = mkdtempSync(join(tmpdir(), "refloat-bench-"));
const file = values.json ? resolve(process.env.INIT_CWD ?? ".", values.json) : join(scratch, "figures.json");
rmSync(file, { force: true });

const run = fileURLToPath(new URL("../../infra/bootstrap/run.mjs", import.meta.url));
// That one takes a quarter of an hour, so it runs only by name.
const files = positionals.length > 0 ? positionals : ["--exclude", "**/compaction.bench.ts"];
// A benchmark's last figures sum up its earlier runs.
const args = [run, "vitest", "run", "--project", "bench", "--sequence.shuffle.tests=false", ...files];
if (values.test) args.push("-t", values.test);
const env = { ...process.env, REFLOAT_BENCH_JSON: file };
process.exitCode = spawnSync(process.execPath, args, { env, stdio: "inherit" }).status ?? 1;
if (existsSync(file)) process.stdout.write(tableOf(JSON.parse(readFileSync(file, "utf8"))));
rmSync(scratch, { recursive: true });
