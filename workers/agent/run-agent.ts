import { chown, mkdir, stat, writeFile } from "node:fs/promises";
import { codeOf, messageOf, Refusal } from "../../shared/errors.ts";
import { secretRefsIn } from "../../shared/kube/secret-ref.ts";
import { unlessMissing } from "../../shared/storage/files.ts";
import { SiteLog } from "../../shared/storage/site-log.ts";
import {
  type Action,
  AGENT_ENV,
  type AgentContext,
  type AgentLine,
  type Progress,
  SECRET_ENV_PREFIX,
  secretEnvName,
} from "./protocol/protocol.ts";

const REPEAT_INTERVAL_MS = 1000;
const LONGEST_MESSAGE = 3000;
/** Blotting out a shorter secret would garble ordinary words, and so reveal it. */
const SHORTEST_REDACTED = 6;
const NAME_KEYS = ["AZURE_STORAGE_ACCOUNT_NAME", "user"];

/** Runs the task that the environment describes, and returns the exit status. */
export async function runAgent(
  actions: Record<string, Action<never, unknown>>,
  env: NodeJS.ProcessEnv,
  print: (line: string) => Promise<void>,
  signal: AbortSignal,
): Promise<number> {
  const secrets = takeSecrets(env);
  const clean = (message: string): string => redact(message, confidential(secrets, env)).slice(0, LONGEST_MESSAGE);
  const emit = (line: AgentLine): Promise<void> => print(JSON.stringify(line));
  const cleanAll = (progress: Progress): Progress =>
    JSON.parse(JSON.stringify(progress, (name, value) => (name === "message" ? clean(value) : value)));
  const end = async (line: AgentLine): Promise<void> => {
    await emit(line);
    const file = env[AGENT_ENV.endFile];
    // The printed line is enough, so a copy that cannot be written fails nothing.
    if (file) await writeFile(file, JSON.stringify(line)).catch(() => {});
  };
  const context: AgentContext = {
    signal,
    sites: new SiteLog(),
    setting(name) {
      const value = env[AGENT_ENV[name]];
      if (!value) throw new Refusal("AgentMisconfigured", `The platform did not set ${AGENT_ENV[name]} for this task.`);
      return value;
    },
    async readSecret(ref) {
      const value = secrets.get(secretEnvName(ref));
      if (value !== undefined || ref.optional) return value;
      throw new Refusal(
        "SecretMissing",
        `Secret "${ref.secretName}" is missing, or has no key "${ref.secretKey}". Add it.`,
      );
    },
    report: thinned((progress) => void emit({ type: "progress", ...cleanAll(progress) })),
  };
  context.readSecret.lendsIdentity = env[AGENT_ENV.ownIdentity] === "true";

  try {
    const { action, input } = JSON.parse(env[AGENT_ENV.task] ?? "{}") as { action?: string; input: never };
    const act = action && Object.hasOwn(actions, action) ? actions[action] : undefined;
    if (!act)
      throw new Refusal(
        "UnknownAction",
        `This agent has no action "${action}". Run the same release of Refloat everywhere.`,
      );
    if (env[AGENT_ENV.asOwner]) await becomeOwner(context.setting("dataDir"), context.setting("workDir"));
    await end({ type: "result", result: (await act(input, context)) ?? null });
    return 0;
  } catch (thrown) {
    const error = signal.aborted ? signal.reason : asRefusalIfDiskFull(thrown);
    const lasting = error instanceof Refusal;
    await end({
      type: "failure",
      reason: lasting ? error.reason : "TaskFailed",
      message: clean(messageOf(error)),
      lasting,
    });
    return 1;
  }
}

/** An image's entrypoint may start as root and run the server as another user, who must own what a task leaves. */
async function becomeOwner(dataDir: string, workDir: string): Promise<void> {
  const folder = process.getuid?.() === 0 && (await unlessMissing(stat(dataDir)));
  if (!folder) return;
  await mkdir(workDir, { recursive: true });
  await chown(workDir, folder.uid, folder.gid);
  process.setgid?.(folder.gid);
  process.setuid?.(folder.uid);
}

/** Moves secrets out of the environment, so that no program started later inherits them. */
function takeSecrets(env: NodeJS.ProcessEnv): Map<string, string> {
  const secrets = new Map<string, string>();
  for (const [name, value] of Object.entries(env)) {
    if (!name.startsWith(SECRET_ENV_PREFIX) || value === undefined) continue;
    secrets.set(name, value);
    delete env[name];
  }
  return secrets;
}

/** An account's name is kept in a Secret but is not secret, and blotting it out would garble paths and URLs. */
function confidential(secrets: Map<string, string>, env: NodeJS.ProcessEnv): string[] {
  const refs = secrets.size > 0 ? secretRefsIn(JSON.parse(env[AGENT_ENV.task] ?? "{}")) : [];
  const names = refs.filter(({ secretKey }) => NAME_KEYS.includes(secretKey)).map(secretEnvName);
  return [...secrets].flatMap(([name, value]) => (names.includes(name) ? [] : [value]));
}

function redact(message: string, secrets: Iterable<string>): string {
  let text = message;
  for (const secret of secrets) {
    if (secret.trim().length >= SHORTEST_REDACTED) text = text.replaceAll(secret.trim(), "[secret]");
  }
  return text;
}

function thinned(report: (progress: Progress) => void): (progress: Progress) => void {
  let last = { shape: "", message: "", at: 0 };
  return (progress) => {
    const shape = `${progress.problem} ${JSON.stringify(progress.sites)} ${progress.message.replace(/[\d.]+( [KMGT]?i?B)?/g, "")}`;
    const tooSoon = Date.now() - last.at < REPEAT_INTERVAL_MS;
    if (shape === last.shape && (tooSoon || progress.message === last.message)) return;
    last = { shape, message: progress.message, at: Date.now() };
    report(progress);
  };
}

function asRefusalIfDiskFull(error: unknown): unknown {
  if (codeOf(error) !== "ENOSPC") return error;
  return new Refusal(
    "NoSpace",
    `The volume is full (${messageOf(error)}). Enlarge it or free some space, then try again.`,
  );
}
