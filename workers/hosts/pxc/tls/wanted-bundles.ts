import { Refusal } from "../../../../shared/errors.ts";
import { type Secret, secretKind } from "../../../../shared/resources/core.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { type Bundle, TLS_USES, type TlsUse } from "../../../agent/protocol/member-settings.ts";
import { isOurs } from "../../../platform/kubernetes/write-object.ts";
import type { Run } from "../../../runtime/run.ts";
import { warnOnce } from "../cluster/note.ts";
import { tlsSecretName } from "../members/mounted-files.ts";
import { bundleIn, certificatesIn, checkedBundle, expiryOf } from "./bundle.ts";
import {
  CERTIFICATE_NAME,
  certificateKind,
  certificateName,
  requestCertificate,
  whyNotIssued,
} from "./cert-manager.ts";
import type { Bundles } from "./plan-tls.ts";
import { certificateRequest } from "./request.ts";
import { isSelfSigned, SelfSigner } from "./self-signed.ts";

const LONGEST_NOTICE_MS = 14 * 86_400_000;

export interface Wanted {
  /** Absent while a certificate is `awaited`. */
  bundles?: Bundles;
  awaited: string[];
  notes: string[];
  dueAt: number;
}

/** Each Secret is the user's if it exists, else cert-manager's where its CRDs exist, else self-signed. */
export async function wantedBundles(run: Run<PxcCluster>, inEffect: Bundles | undefined, now: number): Promise<Wanted> {
  const { kube } = run.services;
  const cluster = run.object;
  const request = certificateRequest(cluster);
  const signer = new SelfSigner(run, request, now);
  const namesIssuer = Boolean(cluster.spec?.tls?.issuerConf?.name);
  const found: Partial<Bundles> = {};
  const [awaited, notes]: [string[], string[]] = [[], []];
  let signsItself = false;
  for (const use of TLS_USES) {
    const name = tlsSecretName(cluster, use);
    const secret = await kube.get(secretKind, { namespace: cluster.metadata.namespace, name });
    const ours = secret && isSelfSigned(secret, cluster.metadata.name);
    // A deleted Secret is replaced by whoever issued the other, so that both have one authority.
    const asks = secret ? (ours ? namesIssuer : await isRequested(run, secret, use)) : !signsItself;
    const certificate = asks ? await requestCertificate(kube, cluster, use, request) : undefined;
    if (asks && !certificate && namesIssuer) {
      const mend = "Install cert-manager, or remove that field.";
      throw new Refusal(
        "CertManagerMissing",
        `spec.tls.issuerConf is set, but cert-manager's CRDs are missing. ${mend}`,
      );
    }
    if (certificate && (!secret || ours)) awaited.push(whyNotIssued(certificate));
    if (ours || (!secret && !certificate)) {
      found[use] = await signer.ensure(name, secret, use, inEffect?.[use].ca);
      signsItself = !namesIssuer;
    } else if (secret) {
      found[use] = checkedBundle(secret, use, now);
      const note = expiryNote(name, bundleIn(secret), now);
      if (note) notes.push(await warnOnce(run, "CertificateExpiring", note));
    }
  }
  const { client, cluster: members } = found;
  return { bundles: client && members && { client, cluster: members }, awaited, notes, dueAt: signer.dueAt };
}

/** Whether a Secret was filled for Refloat's own Certificate, and not for one that the user made. */
async function isRequested({ services, object }: Run<PxcCluster>, secret: Secret, use: TlsUse): Promise<boolean> {
  const name = certificateName(object.metadata.name, use);
  if (secret.metadata.annotations?.[CERTIFICATE_NAME] !== name) return false;
  const certificate = await services.kube.get(certificateKind, { namespace: object.metadata.namespace, name });
  return certificate !== undefined && isOurs(certificate);
}

function expiryNote(name: string, bundle: Bundle, now: number): string | undefined {
  const expiry = expiryOf(bundle);
  const life = expiry - Date.parse(certificatesIn(bundle.cert)[0]?.validFrom ?? "");
  if (expiry - now > Math.min(LONGEST_NOTICE_MS, life / 5)) return undefined;
  return `The certificate in Secret ${name} expires at ${new Date(expiry).toISOString()}. Renew it before then.`;
}
