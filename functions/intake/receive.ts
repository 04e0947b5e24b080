import type { Handler } from "../../shared/http/health.ts";
import type { Deputy } from "../../shared/kube/connect.ts";
import type { KubeClient, KubeObject } from "../../shared/kube/kube-client.ts";
import { demand } from "../access/caller.ts";
import { bearerToken, Gate } from "../access/gate.ts";
import { groupOf, reviewToken } from "../access/reviews.ts";
import { Rejection } from "../api/rejection.ts";
import { readNotice } from "./cloud-event.ts";
import type { IntakeOptions } from "./intake.ts";
import { watchedKinds } from "./watched-kinds.ts";

/** What a Knative source's `sink.audience` must be. */
const AUDIENCE = "refloat";
/** A source that starts may send an event for every object. */
const RATE = { perSecond: 500, burst: 10_000 };

/** Takes CloudEvents. An event only wakes keys: a worker reads the object itself, so a false event changes nothing. */
export function eventsHandler(options: Omit<IntakeOptions, "kube" | "log"> & { kube: KubeClient & Deputy }): Handler {
  const { settings, kube, onObject } = options;
  const watched = watchedKinds(settings);
  const gate = new Gate({
    ownTokens: [settings.token, settings.eventsToken],
    review: async (token) => (await reviewToken(kube, token, AUDIENCE)) ?? reviewToken(kube, token),
    rate: RATE,
  });

  return async (request) => {
    // The token may be in the URL, since a source without Knative's sender identity cannot set a header.
    const caller = await gate.admitToken(bearerToken(request) ?? new URL(request.url).searchParams.get("token") ?? "");
    if (settings.events !== "cloudevents")
      throw new Rejection(404, "NotFound", "Refloat watches by itself. Set REFLOAT_EVENTS to cloudevents first.");
    const notice = await readNotice(request);
    const { kind } =
      watched.find(
        ({ kind, namespace = notice?.namespace }) =>
          kind.kind === notice?.kind &&
          groupOf(kind) === groupOf({ ...kind, apiVersion: notice.apiVersion }) &&
          namespace === notice.namespace,
      ) ?? {};
    // An irrelevant event is accepted, since an error would only make a broker send it again.
    if (!notice?.namespace || !kind) return new Response(null, { status: 204 });

    const { namespace, name } = notice;
    await demand(caller, { verb: "watch", kind, namespace });
    const gone = { apiVersion: kind.apiVersion, kind: kind.kind, metadata: { namespace, name } } as KubeObject;
    onObject(notice.object ?? (await kube.get(kind, notice)) ?? gone);
    return new Response(null, { status: 202 });
  };
}
