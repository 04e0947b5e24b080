import { type ChildProcess, spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer as createHttpServer } from "node:http";
import { connect, createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { poll } from "../../infra/stack/poll.ts";
import { httpStatus } from "../../workers/agent/galera/peers.ts";
import { writerOf } from "../../workers/hosts/pxc/cluster/writer.ts";
import { backends, frontends, PROBE_PATH } from "../../workers/hosts/pxc/proxies/haproxy-config.ts";
import { story } from "../support/story.ts";
import { command } from "./support/command.ts";
import { debianLayer } from "./support/images/layers.ts";

/* The real HAProxy, before five stand-ins for members, whose states a test can set in any order. */

const NET = `127.${randomInt(1, 255)}.${randomInt(1, 255)}`;
const HOST = `${NET}.100`;
const PORTS = {
  mysql: 3306,
  replicas: 3307,
  proxyProtocol: 3309,
  admin: 33062,
  mysqlx: 33060,
  stats: 8404,
  checks: 33061,
};
const WAIT = { timeoutMs: 30_000, intervalMs: 50 };

const members = [0, 1, 2, 3, 4].map((ordinal) => ({
  ordinal,
  ready: true,
  synced: true,
  address: `${NET}.${ordinal + 1}`,
}));
const servers = members.flatMap((member) => [
  createServer((socket) =>
    socket.on("error", () => {}).write(String(member.ordinal), () => socket.pipe(socket)),
  ).listen(PORTS.mysql, member.address),
  createHttpServer((request, response) => {
    const standing = member.ready ? { uuid: "u", takesClients: true, synced: member.synced } : {};
    response.writeHead(httpStatus(request.url, standing)).end();
  }).listen(PORTS.checks, member.address),
]);
let root: string;
let haproxy: ChildProcess;

beforeAll(async () => {
  root = await mkdtemp(join(tmpdir(), "refloat-haproxy-"));
  await command("tar", [
    "--extract",
    "--file",
    await debianLayer(["haproxy"], { say: console.error }),
    "--directory",
    root,
  ]);
  const routes = members.map(({ ordinal, address }) => ({ name: `m${ordinal}`, address }));
  await writeFile(
    join(root, "all.cfg"),
    frontends(PORTS, HOST) + backends(routes, PORTS, HOST, { healthCheck: { interval: 500 } }),
  );
  expect(await command("chroot", [root, "/usr/sbin/haproxy", "-c", "-dW", "-f", "/all.cfg"])).toContain("valid");
  haproxy = spawn("chroot", [root, "/usr/sbin/haproxy", "-db", "-f", "/all.cfg"], { stdio: "ignore" });
});

afterAll(async () => {
  if (haproxy?.kill("SIGKILL")) await once(haproxy, "exit");
  for (const server of servers) server.close();
  await rm(root, { recursive: true, force: true });
});

function open(port: number): Promise<{ socket: Socket; ordinal?: number }> {
  const socket = connect(port, HOST).on("error", () => {});
  return new Promise((resolve) => {
    socket.once("data", (data) => resolve({ socket, ordinal: Number(data) })).once("close", () => resolve({ socket }));
  });
}

function isAlive(socket: Socket): Promise<boolean> {
  if (socket.destroyed) return Promise.resolve(false);
  return new Promise((resolve) =>
    socket
      .once("data", () => resolve(true))
      .once("close", () => resolve(false))
      .write("?"),
  );
}

/** Returns once HAProxy's own metrics show that it has seen the change. */
async function setReady(...ready: number[]) {
  for (const member of members) member.ready = ready.includes(member.ordinal);
  await poll(
    `HAProxy to see members ${ready}`,
    async () => {
      const metrics = await (await fetch(`http://${HOST}:${PORTS.stats}/metrics`)).text();
      const up = metrics.matchAll(/server_status{proxy="galera-nodes",server="m(\d)",state="UP"} 1/g);
      return [...up].map(([, ordinal]) => ordinal).join() === ready.join();
    },
    WAIT,
  );
}

async function readers(): Promise<string> {
  const sessions = [];
  for (let count = 0; count < 10; count++) sessions.push(await open(PORTS.replicas));
  for (const { socket } of sessions) socket.destroy();
  return [...new Set(sessions.map(({ ordinal }) => ordinal))].sort().join();
}

const step = story("HAProxy follows the members' health");

step("sessions go to the lowest ready member, and none outlives a change of writer", async () => {
  await setReady(0, 1, 2, 3, 4);
  let session = await open(PORTS.mysql);
  for (const ready of [[0, 2], [0, 1, 2], [1, 2], [2, 4], [4], [3, 4], [2, 3, 4], [1, 2], [1, 2, 4], [0, 1, 2]]) {
    await setReady(...ready);
    const writer = writerOf(members)?.ordinal;
    expect([ready, await isAlive(session.socket)]).toEqual([ready, session.ordinal === writer]);
    session.socket.destroy();
    session = await open(PORTS.mysql);
    expect([ready, session.ordinal]).toEqual([ready, writer]);
  }
  session.socket.destroy();
});

step("a donor stays the writer and keeps its readers, but gets new ones only if no member is synced", async () => {
  await setReady(0);
  await poll("member 0 to take all reads", async () => (await readers()) === "0", WAIT);
  const [reading, writing] = [await open(PORTS.replicas), await open(PORTS.mysql)];
  await setReady(0, 1, 2);
  await poll("reads to be spread", async () => (await readers()) === "0,1,2", WAIT);

  for (const member of members) member.synced = member.ordinal !== 0;
  await poll("reads to avoid the donor", async () => (await readers()) === "1,2", WAIT);
  expect([await isAlive(reading.socket), await isAlive(writing.socket)]).toEqual([true, true]);

  await setReady(0);
  await poll("the donor to take reads again", async () => (await readers()) === "0", WAIT);
  for (const { socket } of [reading, writing]) socket.destroy();
});

step("a proxy is ready only while it has a writer", async () => {
  const probe = async () => (await fetch(`http://${HOST}:${PORTS.checks}${PROBE_PATH}`)).status;
  await setReady();
  expect([await probe(), (await open(PORTS.mysql)).ordinal]).toEqual([503, undefined]);
  await setReady(4);
  expect(await probe()).toBe(200);
});
