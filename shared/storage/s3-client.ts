import type { Agent } from "node:http";
import { S3Client, type S3ClientConfig, S3ServiceException } from "@aws-sdk/client-s3";
import { codeOf, messageOf } from "../errors.ts";
import { type Fault, retryAfterMs } from "./backend.ts";
import type { S3Credentials } from "./credentials.ts";
import type { S3Storage } from "./object-store.ts";

/** Services that want the bucket in the host name. All others get it in the path. */
const BUCKET_IN_HOST = /\.(amazonaws\.com(\.cn)?|aliyuncs\.com|myqcloud\.com)$/;
const SIGN_IN_STALL_MS = 3000;

interface SdkError {
  $metadata?: { httpStatusCode?: number };
  $response?: { headers?: Record<string, string | undefined> };
  Region?: string;
}

/**
 * Every setting that the SDK would otherwise take from AWS_* variables, ~/.aws or the instance is given.
 * Only without `credentials` does it look for the process's own identity.
 */
export function s3Client(storage: S3Storage, credentials: S3Credentials | undefined, pool: Agent): S3Client {
  const { endpointUrl } = storage;
  let { region } = storage;
  const common: S3ClientConfig = {
    region: async () => region,
    maxAttempts: 1,
    retryMode: "standard",
    defaultsMode: "legacy",
    ignoreConfiguredEndpointUrls: true,
    useFipsEndpoint: false,
    useDualstackEndpoint: false,
    useArnRegion: false,
    disableS3ExpressSessionAuth: false,
    authSchemePreference: [],
    userAgentAppId: "refloat",
    // Many S3 look-alikes reject the newer checksums, so each write brings a Content-MD5 instead.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
  };
  const client = new S3Client({
    ...common,
    credentials: credentials ?? ownIdentity(common),
    endpoint: endpointUrl,
    forcePathStyle: endpointUrl !== undefined && !BUCKET_IN_HOST.test(new URL(endpointUrl).hostname),
    requestHandler: { httpAgent: pool, httpsAgent: pool },
  });
  // A missing or wrong region is corrected here if the server names the right one.
  client.middlewareStack.add(
    (next) => async (request) => {
      const tried = region;
      try {
        return await next(request);
      } catch (error) {
        const named = s3Fault(error).region;
        if (!named || named === tried) throw error;
        region = named;
        return next(request);
      }
    },
    { step: "initialize", priority: "high" },
  );
  return client;
}

/**
 * The SDK asks the token service through its client's connections. A storage's own are the wrong ones for that: they
 * reach only listed hosts, speak the endpoint's protocol, and may accept any certificate.
 */
function ownIdentity(common: S3ClientConfig): S3ClientConfig["credentials"] {
  const once = { keepAlive: false };
  const limits = { connectionTimeout: SIGN_IN_STALL_MS, socketTimeout: SIGN_IN_STALL_MS };
  return new S3Client({ ...common, requestHandler: { ...limits, httpAgent: once, httpsAgent: once } }).config
    .credentials;
}

export function s3Fault(error: unknown): Fault {
  const { $metadata, $response, Region } = error as SdkError;
  const status = $metadata?.httpStatusCode;
  const named = status === 301 || status === 400 ? (Region ?? $response?.headers?.["x-amz-bucket-region"]) : undefined;
  const isNamed = error instanceof S3ServiceException || (error as Error).name === "CredentialsProviderError";
  return {
    status,
    code: isNamed ? (error as Error).name : codeOf(error),
    message: messageOf(error),
    region: typeof named === "string" && /^[a-z\d-]{1,63}$/i.test(named) ? named : undefined,
    retryAfterMs: retryAfterMs($response?.headers?.["retry-after"]),
  };
}
