import type { Agent } from "node:http";
import { S3Client, S3ServiceException } from "@aws-sdk/client-s3";
import { codeOf, messageOf } from "../errors.ts";
import { type Fault, retryAfterMs } from "./backend.ts";
import type { S3Credentials } from "./credentials.ts";
import type { S3Storage } from "./object-store.ts";

/** Services that want the bucket in the host name. All others get it in the path. */
const BUCKET_IN_HOST = /\.(amazonaws\.com(\.cn)?|aliyuncs\.com|myqcloud\.com)$/;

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
  const client = new S3Client({
    region: async () => region,
    credentials,
    endpoint: endpointUrl,
    forcePathStyle: endpointUrl !== undefined && !BUCKET_IN_HOST.test(new URL(endpointUrl).hostname),
    requestHandler: { httpAgent: pool, httpsAgent: pool },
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
    // The signature already covers each body's SHA-256, and many S3 look-alikes reject the newer checksums.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
  });
  // A missing or wrong region needs no mend where the server names the right one.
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
