import { Refusal } from "../../shared/errors.ts";
import type { Kind, KubeObject } from "../../shared/kube/kube-client.ts";
import { findLogin, type Login, requireDatabase } from "../connect/database-login.ts";
import { poll } from "../stack/poll.ts";
import { SAMPLE_NAMESPACE as namespace } from "../stack/samples.ts";
import type { Stack } from "../stack/stack.ts";

/** Where an object stands, as its status tells. */
export interface Progress {
  text: string;
  end?: "succeeded" | "failed";
}

/** What the demo's scenes act through: the Kubernetes API and the databases' own ports, as any user would. */
export interface Stage {
  say(line: string): void;
  login(database: string): Promise<Login>;
  annotate(kind: Kind, name: string, annotations: Record<string, string>): Promise<unknown>;
  create(kind: Kind, name: string, spec: object, annotations?: Record<string, string>): Promise<unknown>;
  /** Prints each change of an object's standing, until it succeeds. */
  follow<T extends KubeObject>(kind: Kind<T>, name: string, progress: (object: T) => Progress): Promise<T>;
}

export function createStage({ kube, hosts }: Stack, say: (line: string) => void, signal: AbortSignal): Stage {
  return {
    say,
    login(name) {
      const attempt = async (): Promise<Login> =>
        findLogin(kube, hosts, await requireDatabase(kube, { namespace, name }));
      return poll(`${name} to answer`, attempt, { signal });
    },
    annotate: (kind, name, annotations) => kube.patch(kind, { namespace, name }, { metadata: { annotations } }),
    create: (kind, name, spec, annotations) => kube.create(kind, { metadata: { namespace, name, annotations }, spec }),
    follow<T extends KubeObject>(kind: Kind<T>, name: string, progress: (object: T) => Progress) {
      let shown = "";
      const attempt = async (): Promise<T | undefined> => {
        const object = await kube.get(kind, { namespace, name });
        const { text, end }: Progress = object ? progress(object) : { text: "" };
        if (end === "failed") throw new Refusal("DemoFailed", `${kind.kind} ${name} failed: ${text}`);
        if (text && text !== shown) say(`  ${name}: ${text}`);
        shown = text;
        return end && object;
      };
      return poll(`${kind.kind} ${name}`, attempt, { signal, timeoutMs: 10 * 60_000 }) as Promise<T>;
    },
  };
}

/** Fails the demo unless the two descriptions of the data are the same. */
export function compare(stage: Stage, found: string, expected: string): void {
  if (found !== expected) throw new Error(`The data differs.\n  expected: ${expected}\n  found:    ${found}`);
  stage.say(`  the data matches: ${found}`);
}
