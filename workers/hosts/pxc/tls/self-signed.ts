import { Refusal } from "../../../../shared/errors.ts";
import { type Secret, secretKind } from "../../../../shared/resources/core.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { Bundle, TlsUse } from "../../../agent/protocol/member-settings.ts";
import { digestOf } from "../../../platform/kubernetes/write-object.ts";
import type { Run } from "../../../runtime/run.ts";
import { authoritySecretName } from "../members/mounted-files.ts";
import { componentLabels } from "../objects/names.ts";
import { bundleFault, bundleIn, certificatesIn, joinPem, SECRET_KEYS, secretData } from "./bundle.ts";
import type { CertificateRequest } from "./request.ts";

/** On a Secret that Refloat filled: digests of the certificate and of what was asked, joined by a slash. */
const ISSUED = "refloat.dev/issued";

type Asked = { digest: string; validityMs: number };

/** A Secret counts as the user's once its certificate has been replaced, and for any other cluster that names it. */
export function isSelfSigned(secret: Secret, cluster: string): boolean {
  const { labels, annotations } = secret.metadata;
  const isIntact = annotations?.[ISSUED]?.split("/")[0] === digestOf(bundleIn(secret).cert);
  return isIntact && labels?.["app.kubernetes.io/instance"] === cluster;
}

/** A certificate is renewed when two thirds of its life are over. */
function renewalTime({ cert }: Bundle, { validityMs }: Asked): number {
  return Date.parse(certificatesIn(cert)[0]?.validTo ?? "") - validityMs / 3;
}

/** Issues and renews one cluster's certificates under an authority of its own. Use it for one run. */
export class SelfSigner {
  /** The earliest time at which a certificate that this signer returned is due for renewal. */
  dueAt = Number.POSITIVE_INFINITY;
  readonly #run: Run<PxcCluster>;
  readonly #request: CertificateRequest;
  readonly #now: number;
  #authority?: Promise<Bundle>;

  constructor(run: Run<PxcCluster>, request: CertificateRequest, now: number) {
    this.#run = run;
    this.#request = request;
    this.#now = now;
  }

  /** The Secret also lists the authorities that the members have in effect, so that a client can trust it at any time. */
  async ensure(name: string, secret: Secret | undefined, use: TlsUse, trustedNow = ""): Promise<Bundle> {
    this.#authority ??= this.#ensureAuthority();
    const authority = await this.#authority;
    const { validityMs, authorityValidityMs, ...names } = this.#request;
    const asked = { digest: digestOf([names, validityMs]), validityMs };
    let bundle = { ...bundleIn(secret), ca: authority.cert };
    if (!this.#isGood(secret, bundle, asked) || bundleFault(bundle, use, this.#now))
      bundle = await (await import("./issue.ts")).issueCertificate(authority, this.#request, this.#now);
    await this.#store(name, secret, { ...bundle, ca: joinPem(authority.cert, trustedNow) }, asked);
    return bundle;
  }

  async #ensureAuthority(): Promise<Bundle> {
    const { namespace, name: cluster } = this.#run.object.metadata;
    const name = authoritySecretName(cluster);
    const secret = await this.#run.services.kube.get(secretKind, { namespace, name });
    if (secret && !isSelfSigned(secret, cluster)) {
      const mend = "Delete it to have a new authority made, or supply the certificates yourself.";
      throw new Refusal("ForeignObject", `Secret ${name} holds an authority that Refloat did not make. ${mend}`);
    }
    const { authorityValidityMs: validityMs } = this.#request;
    const asked = { digest: digestOf(validityMs), validityMs };
    let bundle = bundleIn(secret);
    if (!this.#isGood(secret, bundle, asked)) {
      const { issueAuthority } = await import("./issue.ts");
      bundle = await issueAuthority(cluster, validityMs, this.#now, secret && bundle);
    }
    await this.#store(name, secret, bundle, asked);
    return bundle;
  }

  #isGood(secret: Secret | undefined, bundle: Bundle, asked: Asked): boolean {
    const wasAsked = secret?.metadata.annotations?.[ISSUED]?.split("/")[1];
    return wasAsked === asked.digest && this.#now < renewalTime(bundle, asked);
  }

  /** The Secret has no owner: clients go on trusting a cluster that is made again on its volumes. */
  async #store(name: string, live: Secret | undefined, bundle: Bundle, asked: Asked): Promise<void> {
    this.dueAt = Math.min(this.dueAt, renewalTime(bundle, asked));
    const before = bundleIn(live);
    if (before.cert === bundle.cert && before.ca === bundle.ca) return;
    const { kube } = this.#run.services;
    const { namespace, name: cluster } = this.#run.object.metadata;
    const { ca, cert, key } = SECRET_KEYS;
    const data = secretData({ [ca]: bundle.ca, [cert]: bundle.cert, [key]: bundle.key });
    const annotations = { [ISSUED]: `${digestOf(bundle.cert)}/${asked.digest}` };
    if (!live) {
      const metadata = { namespace, name, annotations, labels: componentLabels(cluster, "pxc") };
      await kube.create(secretKind, { metadata, type: "kubernetes.io/tls", data });
      return;
    }
    const { resourceVersion } = live.metadata;
    await kube.patch(secretKind, live.metadata, { metadata: { resourceVersion, annotations }, data });
    if (before.cert === bundle.cert) return;
    const message = `Secret ${name} has a new certificate, valid until ${certificatesIn(bundle.cert)[0]?.validTo}.`;
    await this.#run.event({ type: "Normal", reason: "CertificateRenewed", message });
  }
}
