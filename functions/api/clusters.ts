import { z } from "zod";
import { bindingViewSchema } from "../../shared/api/binding-view.ts";
import { troubleFirst } from "../../shared/api/database-view.ts";
import { machineCheckViewSchema } from "../../shared/api/machine-check-view.ts";
import type { Health } from "../../shared/api/views.ts";
import { integer } from "../../shared/resources/fields.ts";
import { listable } from "../access/caller.ts";
import { type Endpoint, endpoint, pageFields } from "./endpoint.ts";
import { type Fleet, mirroredKind } from "./fleet.ts";

type View = { kind: string; namespace: string; name: string; health: Health };

export const clusterEndpoints: Endpoint[] = [
  listOf("listBindings", "/bindings", "ResourceBindings", bindingViewSchema, (fleet) => fleet.bindings()),
  listOf("listMachineChecks", "/machine-checks", "MachineHealthChecks", machineCheckViewSchema, (fleet) =>
    fleet.machineChecks(),
  ),
];

function listOf<T extends View>(
  id: string,
  path: string,
  what: string,
  schema: z.ZodType<T>,
  read: (fleet: Fleet) => Promise<T[]>,
): Endpoint {
  return endpoint({
    id,
    method: "GET",
    path,
    summary: `The ${what} that the caller may list, trouble first. There are none while the kind is off`,
    query: z.strictObject(pageFields),
    answer: z.object({ items: z.array(schema), total: integer }),
    async handle({ fleet, caller, query: { namespace, limit, offset } }) {
      const matching = (await read(fleet)).filter((view) => view.namespace === (namespace ?? view.namespace));
      const visible = (await listable(caller, matching, mirroredKind)).sort(troubleFirst);
      return { items: visible.slice(offset, offset + limit), total: visible.length };
    },
  });
}
