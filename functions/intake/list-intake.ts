import { selectorFor } from "../../shared/api/database-view.ts";
import { messageOf } from "../../shared/errors.ts";
import type { Kind, KubeObject } from "../../shared/kube/kube-client.ts";
import { Memo } from "../api/memo.ts";
import { type Intake, type IntakeOptions, scopesOf } from "./intake.ts";
import { watchedKinds } from "./watched-kinds.ts";

const FRESH_MS = 5000;
const RETRY_MS = 5000;

/**
 * The intake for CloudEvents mode, which watches nothing. A sender may drop an event, and Redis its keys, so
 * the leader still lists everything now and then. The fleet is listed only when somebody asks for it.
 */
export function listIntake({ settings, log, kube, onObject }: IntakeOptions): Intake {
  const lists = new Memo<KubeObject[]>(() => FRESH_MS);
  let leading = false;
  let timer: NodeJS.Timeout | undefined;
  let problem: string | undefined;

  async function queueAll(): Promise<void> {
    let failure: string | undefined;
    for (const { kind, ...scope } of watchedKinds(settings)) {
      try {
        for (const object of await kube.list(kind, scope)) onObject(object);
      } catch (error) {
        failure ??= `Cannot list ${kind.kind}: ${messageOf(error)}`;
      }
      if (!leading) return;
    }
    if (failure && failure !== problem) log.warn(failure);
    problem = failure;
    queueAllIn(problem ? RETRY_MS : settings.resyncSeconds * 1000);
  }

  function queueAllIn(delayMs: number): void {
    clearTimeout(timer);
    if (leading) timer = setTimeout(queueAll, delayMs);
  }

  function setLeading(now: boolean): void {
    leading = now;
    problem = leading ? "Not listed yet" : undefined;
    queueAllIn(0);
  }

  return {
    async mirror<T extends KubeObject>(kind: Kind<T>) {
      const list = async (): Promise<KubeObject[]> =>
        (
          await Promise.all(
            scopesOf(settings).map((namespace) => kube.list(kind, { namespace, labelSelector: selectorFor(kind) })),
          )
        ).flat();
      return (await lists.get(kind.kind, list)) as T[];
    },
    setLeading,
    resync() {
      if (leading) void queueAll();
    },
    problems: () => [problem],
    stop: () => setLeading(false),
  };
}
