import { mkdirSync } from "node:fs";
import { rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { Refusal } from "../../../shared/errors.ts";
import { endpointHostsFor } from "../../../shared/http/endpoint-hosts.ts";
import { secretRefsIn } from "../../../shared/kube/secret-ref.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import { lastLines } from "../../../shared/process/run-program.ts";
import { statefulSetKind } from "../../../shared/resources/workloads.ts";
import { namesNoSecret } from "../../../shared/storage/own-identity.ts";
import { AGENT_ENV, secretEnvName } from "../../agent/protocol/protocol.ts";
import { readAgentOutput } from "../agent-output.ts";
import { type Archivers, familyVariables, type Task, type TaskStatus, type Tasks } from "../platform.ts";
import { processFolder, processFolders, scratchFolder, volumeFolder } from "./layout.ts";
import { baseEnvironment, type Machine } from "./machine.ts";
import { type ProcessSpec, readState, SUPERVISOR_LOST } from "./process-folder.ts";
import { readLatestRun } from "./process-log.ts";
import { type Environment, inspectProcess, isActive, keepRunning, removeProcess, startProcess } from "./processes.ts";
import type { Unprivileged } from "./unprivileged.ts";

/** Time for an agent to abort its uploads and stop its private server. */
const GRACE_MS = 15_000;
const LONGEST_OUTPUT = 2000;

type Failure = Extract<TaskStatus, { state: "failed" }>;

export function localTasks(host: Machine, unprivileged: Unprivileged): Tasks {
  return {
    async start(task) {
      const folder = processFolder(host.home, "task", task);
      if (readState(folder)) return;
      const { spec, env } = await planAgent(host, task);
      if (task.database.family === "postgres") spec.command = await unprivileged(spec.command);
      await startProcess(host.bundleDir, folder, spec, env);
    },

    async status(id) {
      const folder = processFolder(host.home, "task", id);
      const found = await inspectProcess(folder);
      if (!found) return { state: "missing" };
      const output = readLatestRun(folder);
      const { progress, end } = readAgentOutput(output);
      if (isActive(found)) return { state: "running", progress };
      if (end?.type === "result") return { state: "succeeded", result: end.result };
      const how = found.lastExit?.how ?? (found.phase === "lost" ? SUPERVISOR_LOST : "was stopped before it began");
      return failure(how, output);
    },

    async removeAll(namespace, ownerUid) {
      const owned = processFolders(host.home, "task").filter(
        (folder) => basename(folder).startsWith(`task_${namespace}_`) && readState(folder)?.spec.ownerUid === ownerUid,
      );
      const gone = (await Promise.all(owned.map(removeProcess))).every(Boolean);
      if (gone) await rm(scratchFolder(host.home, ownerUid), { recursive: true, force: true });
      return gone;
    },
  };
}

export function localArchivers(host: Machine, unprivileged: Unprivileged): Archivers {
  return {
    async ensure(task) {
      const folder = processFolder(host.home, task.role ?? "archiver", task);
      const { spec, env } = await planAgent(host, task);
      if (task.database.family === "postgres") spec.command = await unprivileged(spec.command);
      const current = await keepRunning(host.bundleDir, folder, spec, env);
      const found = await inspectProcess(folder);
      if (!current || found?.phase !== "running")
        return {
          state: "pending",
          reason: "Restarting",
          message: `The ${task.role ? "mirrors' task" : "archiver"} is being restarted.`,
          since: new Date(),
        };
      const last = found.lastExit && failure(found.lastExit.how, found.lastExit.output);
      if (!found.child) return last ?? { state: "running" };
      // Until the new run says how it is doing, the last one's end stands as the progress.
      const { progress } = readAgentOutput(readLatestRun(folder));
      return { state: "running", progress: progress ?? (last && { message: last.message, problem: last.reason }) };
    },

    remove: (id) => removeProcess(processFolder(host.home, id.role ?? "archiver", id)),
  };
}

async function planAgent(host: Machine, task: Omit<Task, "member">): Promise<{ spec: ProcessSpec; env: Environment }> {
  if (task.database.kind === statefulSetKind.kind)
    throw new Refusal("UnsupportedTarget", "The local platform runs no StatefulSet. Use Refloat on Kubernetes for it.");
  if (task.claimName) {
    throw new Refusal(
      "StorageUnsupported",
      `The local platform cannot mount the claim "${task.claimName}". Use a storage of type s3 or azure, or run on the kubernetes platform.`,
    );
  }
  const { family, metadata, replicated } = task.database;
  const volume = volumeFolder(host.home, family, metadata);
  const env: Environment = {
    ...baseEnvironment(host, volume),
    ...endpointHostsFor(task.input),
    ...familyVariables(task.database),
    [AGENT_ENV.task]: JSON.stringify({ action: task.action, input: task.input }),
    [AGENT_ENV.dataDir]: join(volume, family === "mysql" ? "data" : replicated ? `pg${replicated.version}` : ""),
    [AGENT_ENV.workDir]: join(volume, "work"),
    [AGENT_ENV.postgresBin]: host.programs.postgresBin,
  };
  if (task.scratch) env[AGENT_ENV.scratchDir] = scratchFolder(host.home, task.owner.uid);
  const readSecret = secretReader(host.kube, task.namespace);
  if (readSecret.lendsIdentity && namesNoSecret(task.input)) {
    const identity = Object.entries(process.env).filter(([name]) => name.startsWith("AWS_"));
    Object.assign(env, Object.fromEntries(identity), { [AGENT_ENV.ownIdentity]: "true" });
  }
  for (const ref of secretRefsIn(task.input)) {
    const value = await readSecret(ref);
    if (value?.includes("\0")) {
      throw new Refusal(
        "SecretInvalid",
        `Key "${ref.secretKey}" of Secret "${ref.secretName}" holds a NUL byte. Use text.`,
      );
    }
    if (value !== undefined) env[secretEnvName(ref)] = value;
  }
  mkdirSync(join(volume, "work"), { recursive: true, mode: 0o700 });
  const spec: ProcessSpec = {
    command: [process.execPath, join(host.bundleDir, "agent.mjs")],
    cwd: volume,
    stopSignal: "SIGTERM",
    graceMs: GRACE_MS,
    wake: task.wake,
    ownerUid: task.owner.uid,
  };
  return { spec, env };
}

function failure(how: string, output: string): Failure {
  const { end, other } = readAgentOutput(output);
  if (end?.type === "failure")
    return { state: "failed", reason: end.reason, message: end.message, lasting: end.lasting };
  const last = other ? ` Its last output: ${lastLines(other, 12).slice(-LONGEST_OUTPUT)}` : "";
  return { state: "failed", reason: "TaskInterrupted", message: `The task ${how}.${last}`, lasting: false };
}
