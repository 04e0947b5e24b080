import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import { secretKind } from "../../../shared/resources/core.ts";

/** Shorter values, such as a variable's `1` or `on`, would blank out half of every message. */
const SHORTEST = 4;
const IN_URL = /(?<=:\/\/)[^\s/@]+(?=@)|(?<=[?&](?:sig|X-Amz-(?:Signature|Credential|Security-Token))=)[^\s&"']+/gi;
const MARK = "[redacted]";

/** Refloat's own messages hold no secret, but a report also quotes what servers and storages have said. */
export class Redactor {
  readonly #values = new Set<string>();

  add(values: readonly string[]): void {
    for (const value of values.flatMap((one) => one.split("\n")).map((line) => line.trim())) {
      if (value.length < SHORTEST) continue;
      const forms = [
        value,
        JSON.stringify(value).slice(1, -1),
        encodeURIComponent(value),
        Buffer.from(value).toString("base64"),
      ];
      for (const form of forms) this.#values.add(form);
    }
  }

  async addSecrets(kube: KubeClient, namespace: string, names: readonly string[]): Promise<void> {
    for (const name of new Set(names)) {
      const { data = {} } = (await kube.get(secretKind, { namespace, name })) ?? {};
      this.add(Object.values(data).map((value) => Buffer.from(value, "base64").toString()));
    }
  }

  redact(text: string): string {
    const longestFirst = [...this.#values].sort((a, b) => b.length - a.length);
    return longestFirst.reduce((rest, value) => rest.replaceAll(value, MARK), text).replace(IN_URL, MARK);
  }
}
