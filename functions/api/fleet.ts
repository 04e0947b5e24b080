import { type BindingView, bindingView } from "../../shared/api/binding-view.ts";
import { DATABASE_KINDS, databaseView } from "../../shared/api/database-view.ts";
import { withFreshness, withHoldUp } from "../../shared/api/freshness.ts";
import type { Vitals } from "../../shared/api/liveness.ts";
import { type MachineCheckView, machineCheckView } from "../../shared/api/machine-check-view.ts";
import { KINDS_OF_TYPE, operationView } from "../../shared/api/operation-view.ts";
import type { DatabaseView, OperationType, OperationView } from "../../shared/api/views.ts";
import { readDatabase, refOf } from "../../shared/database/kinds.ts";
import { policyAmong } from "../../shared/database/policy.ts";
import type { Kind, KubeObject } from "../../shared/kube/kube-client.ts";
import {
  CLUSTER_API_KINDS,
  capiClusterKind,
  type HealthCheck,
  healthCheckKind,
} from "../../shared/resources/fleet/cluster-api.ts";
import { isTemplate, resourceBindingKind, workKind } from "../../shared/resources/fleet/resource-binding.ts";
import { type BackupPolicy, backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import type { Settings } from "../../shared/settings.ts";
import { Memo } from "./memo.ts";

/** The objects of one kind in the served namespaces, from memory. It throws rather than give a stale answer. */
export type Mirror = <T extends KubeObject>(kind: Kind<T>) => Promise<T[]>;

type FleetSettings = Pick<Settings, "enabledKinds" | "clusterApiVersion">;

export const MIRRORED_KINDS: readonly Kind[] = [
  ...DATABASE_KINDS,
  backupPolicyKind,
  ...Object.values(KINDS_OF_TYPE).flat(),
];

/** The kinds that are always mirrored, and the opt-in kinds that are on. */
export function mirroredKinds({ enabledKinds, clusterApiVersion }: FleetSettings): Kind[] {
  const optIn: Kind[] = [resourceBindingKind, CLUSTER_API_KINDS[clusterApiVersion].check];
  return [...MIRRORED_KINDS, ...optIn.filter(({ kind }) => enabledKinds.includes(kind))];
}

/**
 * The kind that one must be allowed to list, to be shown a view or a key of this one. A kind that only a policy's
 * `targetRef` names is shown to those who may see policies.
 */
export function mirroredKind(name: string): Kind {
  if (name === capiClusterKind.kind) return healthCheckKind;
  const known: Kind[] = [...MIRRORED_KINDS, resourceBindingKind, workKind, healthCheckKind];
  return known.find(({ kind }) => kind === name) ?? backupPolicyKind;
}

const VITALS_MS = 1000;

/** Every database and operation as a view. A view is built once for each version of its object. */
export class Fleet {
  readonly mirror: Mirror;
  readonly vitals: () => Promise<Vitals>;
  readonly #checkKind: Kind<HealthCheck>;
  readonly #databases = new WeakMap<KubeObject, { policy?: BackupPolicy; view: DatabaseView }>();
  readonly #operations = new WeakMap<KubeObject, OperationView>();

  constructor(mirror: Mirror, settings: FleetSettings, readVitals: () => Promise<Vitals>) {
    const memo = new Memo<Vitals>(() => VITALS_MS);
    this.vitals = () => memo.get("", readVitals);
    const kinds = mirroredKinds(settings);
    this.mirror = async (kind) => (kinds.includes(kind) ? (await mirror(kind)).filter((one) => !isTemplate(one)) : []);
    this.#checkKind = CLUSTER_API_KINDS[settings.clusterApiVersion].check;
  }

  async bindings(): Promise<BindingView[]> {
    return (await this.mirror(resourceBindingKind)).map(bindingView);
  }

  async machineChecks(): Promise<MachineCheckView[]> {
    return (await this.mirror(this.#checkKind)).map(machineCheckView);
  }

  async databases(): Promise<DatabaseView[]> {
    const [{ liveness }, policies, lists] = await Promise.all([
      this.vitals(),
      this.mirror(backupPolicyKind),
      Promise.all(DATABASE_KINDS.map((kind) => this.mirror(kind))),
    ]);
    const naming = new Map<string, BackupPolicy[]>();
    for (const policy of policies) {
      const place = `${policy.metadata.namespace}/${policy.spec?.targetRef.name}`;
      naming.set(place, [...(naming.get(place) ?? []), policy]);
    }
    return lists.flat().map((database) => {
      const ref = refOf(database);
      const policy = policyAmong(naming.get(`${ref.namespace}/${ref.name}`) ?? [], ref);
      const known = this.#databases.get(database);
      const view = known && known.policy === policy ? known.view : databaseView(readDatabase(database, policy), policy);
      this.#databases.set(database, { policy, view });
      return withFreshness(view, liveness, Date.now());
    });
  }

  async operations(types: readonly OperationType[]): Promise<OperationView[]> {
    const lists = await Promise.all(types.flatMap((type) => KINDS_OF_TYPE[type]).map((kind) => this.mirror(kind)));
    const { liveness } = await this.vitals();
    return lists.flat().map((object) => {
      const view = this.#operations.get(object) ?? operationView(object);
      this.#operations.set(object, view);
      return withHoldUp(view, liveness);
    });
  }
}
