import { closeSync, fstatSync, openSync, readFileSync, readSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { StrictMode } from "../../support/strict-mode.ts";
import { STATEMENT_LOG } from "./galera-spec.ts";
import { NODE_ADDRESS } from "./node/layout.ts";
import { podKind } from "./pods.ts";
import { kube, node } from "./test-node.ts";

/** time,server,user,host,connection,query,QUERY,database,'statement',result */
const AUDIT_LINE = /^[^,]*,[^,]*,[^,]*,([^,]*),\d+,\d+,QUERY,[^']*,'(.*)',\d+$/s;
const ESCAPES: Record<string, string> = { n: "\n", r: "\r", t: "\t" };

interface Log {
  file: number;
  offset: number;
  rest: string;
}

/**
 * MariaDB has no strict mode, so this follows each member's log of statements, and its init file, and notes what
 * Percona XtraDB Cluster would deny. A test's own statements come from the node's address, and are not judged.
 */
export class StatementGuard {
  hasReadLog = false;
  readonly #namespace: string;
  readonly #mode = new StrictMode();
  /** By pod. An open file stays readable when its pod has gone. */
  readonly #logs = new Map<string, Log>();
  readonly #initFiles = new Set<string>();
  readonly #denials = new Set<string>();
  readonly #stopping = new AbortController();
  readonly #following: Promise<void>;

  constructor(namespace: string) {
    this.#namespace = namespace;
    this.#following = this.#follow();
  }

  /** What was denied since the last call. */
  async takeDenials(): Promise<string[]> {
    await this.#look();
    const denials = [...this.#denials];
    this.#denials.clear();
    return denials;
  }

  async stop(): Promise<string[]> {
    this.#stopping.abort();
    await this.#following;
    const denials = await this.takeDenials();
    for (const { file } of this.#logs.values()) closeSync(file);
    this.#logs.clear();
    return denials;
  }

  async #follow(): Promise<void> {
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      // The last look, in `stop`, throws what lasts.
      await this.#look().catch(() => {});
      await sleep(1000, undefined, { signal }).catch(() => {});
    }
  }

  async #look(): Promise<void> {
    const labelSelector = "app.kubernetes.io/component=pxc";
    for (const { metadata } of await kube.list(podKind, { namespace: this.#namespace, labelSelector })) {
      const pod = `/proc/${node.pid}/root/var/lib/kubelet/pods/${metadata.uid}/volumes/kubernetes.io~empty-dir/tmp`;
      const file = this.#logs.has(metadata.uid) ? undefined : ifPresent(() => openSync(join(pod, STATEMENT_LOG), "r"));
      if (file !== undefined) this.#logs.set(metadata.uid, { file, offset: 0, rest: "" });
      const initFile = ifPresent(() => readFileSync(join(pod, "accounts.sql"), "utf8")) ?? "";
      if (!this.#initFiles.has(initFile)) for (const sql of initFile.split(";\n").filter(Boolean)) this.#judge(sql);
      this.#initFiles.add(initFile);
    }
    for (const log of this.#logs.values()) this.#read(log);
  }

  #read(log: Log): void {
    const bytes = Buffer.alloc(fstatSync(log.file).size - log.offset);
    const length = readSync(log.file, bytes, 0, bytes.length, log.offset);
    log.offset += length;
    const lines = (log.rest + bytes.toString("utf8", 0, length)).split("\n");
    log.rest = lines.pop() ?? "";
    for (const line of lines) {
      const [, host, escaped] = AUDIT_LINE.exec(line) ?? [];
      if (escaped === undefined) continue;
      this.hasReadLog = true;
      const sql = escaped.replace(/\\(.)/g, (_, character) => ESCAPES[character] ?? character);
      // Galera's appliers have no host. What they repeat was judged where it came from.
      if (host && host !== NODE_ADDRESS) this.#judge(sql);
      else this.#mode.denial(sql);
    }
  }

  #judge(sql: string): void {
    const denial = this.#mode.denial(sql);
    if (denial) this.#denials.add(`${denial}: ${sql.slice(0, 200)}`);
  }
}

function ifPresent<T>(open: () => T): T | undefined {
  try {
    return open();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
  }
}
