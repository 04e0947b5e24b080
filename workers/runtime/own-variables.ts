import { isDeepStrictEqual } from "node:util";
import { Refusal } from "../../shared/errors.ts";
import { abridged } from "../../shared/format.ts";
import type { ContainerOptions, StorageSpec } from "../../shared/resources/policy/storage-spec.ts";

/** Variables that neither load code nor redirect data or credentials. VERIFY_TLS is in Percona's samples. */
const HARMLESS = ["VERIFY_TLS", "UV_THREADPOOL_SIZE", "MALLOC_ARENA_MAX"];

/** A task runs beside the data with its Secrets, so an operation may only repeat its storage's variables, or set harmless ones. */
export function refuseOwnVariables(own: ContainerOptions | undefined, storage: StorageSpec | undefined): void {
  const given = storage?.containerOptions?.env ?? [];
  for (const [index, variable] of (own?.env ?? []).entries()) {
    if (given.some((one) => isDeepStrictEqual(one, variable))) continue;
    const { name, value = "", valueFrom } = variable as Record<string, unknown>;
    const refuse = (problem: string): Refusal =>
      new Refusal(
        "VariableNotAllowed",
        `spec.containerOptions.env[${index}] ${problem}. Move it to the storage's containerOptions.env in the cluster's spec.`,
      );
    if (typeof name !== "string" || !HARMLESS.includes(name))
      throw refuse(`is ${abridged(String(name), 100)}, and an operation may set only ${HARMLESS.join(", ")}`);
    // Kubernetes would expand $(NAME).
    if (valueFrom || !/^[\w.-]*$/.test(String(value))) throw refuse("must have a plain word or number as its value");
  }
}
