import { execFileSync, spawnSync } from "node:child_process";
import {
  chmod,
  lstat,
  mkdir,
  mkdtemp,
  readdir,
  readFile,
  readlink,
  rm,
  symlink,
  truncate,
  writeFile,
} from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Header, pack } from "tar-stream";
import { expect, it, onTestFinished } from "vitest";
import { folderBytes } from "../../../../workers/agent/files/free-space.ts";
import { packFolder, unpackInto } from "../../../../workers/agent/files/tar.ts";
import { chunked, digest, joined, MIB, noise } from "../../../support/bytes.ts";

async function scratch() {
  const dir = await mkdtemp(join(tmpdir(), "refloat-tar-"));
  onTestFinished(() => rm(dir, { recursive: true }));
  return dir;
}

async function describeTree(dir: string, folder = ""): Promise<string[]> {
  const lines: string[] = [];
  for (const name of (await readdir(join(dir, folder))).sort()) {
    const path = join(dir, folder, name);
    const stats = await lstat(path);
    const content = stats.isFile() ? digest(await readFile(path)) : stats.isSymbolicLink() ? await readlink(path) : "";
    lines.push(`${join(folder, name)} ${stats.mode.toString(8)} ${content}`);
    if (stats.isDirectory()) lines.push(...(await describeTree(dir, join(folder, name))));
  }
  return lines;
}

function archiveOf(...headers: (Partial<Header> & { name: string })[]) {
  const archive = pack();
  for (const header of headers) {
    if (header.type) archive.entry(header);
    else archive.entry(header, "new");
  }
  archive.finalize();
  return archive as AsyncIterable<Buffer>;
}

it("keeps names, contents, modes, empty folders and links, and agrees with stock tar both ways", async () => {
  const dir = await scratch();
  const deep = join(dir, "d".repeat(120), "données-数据");
  await mkdir(deep, { recursive: true });
  await mkdir(join(dir, "#empty"), { mode: 0o750 });
  await writeFile(join(deep, "n".repeat(200)), noise(3 * MIB + 1));
  await writeFile(join(dir, "nothing"), "", { mode: 0o400 });
  for (let n = 0; n < 200; n++) await writeFile(join(dir, `small ${n}`), noise(n * 211, n));
  await chmod(join(dir, "small 1"), 0o755);
  await symlink("t".repeat(150), join(dir, "dangling"));
  await symlink("#empty", join(dir, "to-folder"));
  const expected = await describeTree(dir);
  expect(await folderBytes(dir)).toBe(3 * MIB + 1 + 211 * 19_900);
  const theirs = execFileSync("tar", ["-cf", "-", "-C", dir, "."], { maxBuffer: 64 * MIB });

  await mkdir(join(deep, "skipped"));
  await writeFile(join(deep, "skipped", "inside"), "x");
  const ours = await joined(packFolder(dir, { exclude: (path) => path === `${"d".repeat(120)}/données-数据/skipped` }));
  const byStock = await scratch();
  execFileSync("tar", ["-xpf", "-", "-C", byStock], { input: ours });
  expect(await describeTree(byStock)).toEqual(expected);
  for (const [archive, chunkSize] of [
    [ours, 4099],
    [ours, 64 * MIB],
    [theirs, 65_536],
  ] as const) {
    const target = join(await scratch(), "not", "there");
    await unpackInto(target, chunked(archive, chunkSize));
    expect(await describeTree(target)).toEqual(expected);
  }
});

it("describes a file over 8 GiB so that stock tar reads its size", async () => {
  const dir = await scratch();
  await writeFile(join(dir, "huge"), "");
  await truncate(join(dir, "huge"), 9 * 1024 ** 3 + 1);
  let header: Buffer | undefined;
  for await (header of packFolder(dir)) break;
  expect(String(spawnSync("tar", ["-tvf", "-"], { input: header }).stdout)).toMatch(/ 9663676417 .* huge/);
});

it("fails when a file changes size while it is packed, or the folder is missing", async () => {
  const dir = await scratch();
  await writeFile(join(dir, "file"), noise(10 * MIB));
  const packing = async () => {
    for await (const _ of packFolder(dir)) await truncate(join(dir, "file"), 5);
  };
  await expect(packing()).rejects.toThrow("changed size");
  await expect(joined(packFolder(join(dir, "absent")))).rejects.toThrow("ENOENT");
});

it("refuses an archive that is cut anywhere, and passes on the source's own failure", async () => {
  const dir = await scratch();
  await writeFile(join(dir, "a"), Buffer.alloc(2048));
  await writeFile(join(dir, "é".repeat(120)), "b");
  const whole = await joined(packFolder(dir));
  const target = await scratch();
  async function* failingAfter(length: number) {
    yield whole.subarray(0, length);
    throw new Error("source broke");
  }
  for (let length = 0; length < whole.length; length += 256) {
    await expect(unpackInto(target, chunked(whole.subarray(0, length)))).rejects.toThrow("truncated");
    await expect(unpackInto(target, failingAfter(length))).rejects.toThrow(/^source broke$/);
  }
  await expect(unpackInto(target, failingAfter(whole.length))).rejects.toThrow(/^source broke$/);
  await expect(unpackInto(target, chunked(noise(4096)))).rejects.toMatchObject({ reason: "ArchiveDamaged" });
});

it("never writes outside the folder", async () => {
  const dir = await scratch();
  const [inside, outside] = [join(dir, "inside"), join(dir, "outside")];
  await mkdir(outside);
  await writeFile(join(outside, "file"), "old");
  const before = await describeTree(dir);
  for (const headers of [
    [{ name: "../outside/file" }],
    [{ name: join(outside, "file") }],
    [{ name: "link", type: "symlink", linkname: outside }, { name: "link/file" }],
    // The link is still there from the archive before.
    [{ name: "link/deeper/file" }],
    [{ name: "link", type: "directory", mode: 0o777 }],
    [{ name: "hard", type: "link", linkname: "../outside/file" }],
  ] as const) {
    await expect(unpackInto(inside, archiveOf(...headers))).rejects.toMatchObject({ reason: "ArchiveDamaged" });
  }
  const toFile = { type: "symlink", linkname: join(outside, "file") } as const;
  await unpackInto(
    inside,
    archiveOf({ name: "a", ...toFile }, { name: "a" }, { name: "b", mode: 0o777 }, { name: "b", ...toFile }),
  );
  expect(await readFile(join(inside, "a"), "utf8")).toBe("new");
  await rm(inside, { recursive: true });
  expect(await describeTree(dir)).toEqual(before);
});
