import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { CreateBucketCommand, PutObjectLockConfigurationCommand, type S3Client } from "@aws-sdk/client-s3";
import { expect } from "vitest";
import type { ServerAccess } from "../../infra/stack/server-state.ts";
import { s3Admin } from "../faults/rig/credentials.ts";

type Access = ServerAccess["s3"];

export async function asAdmin<T>(access: Access, use: (client: S3Client) => Promise<T>) {
  const client = s3Admin(access);
  return use(client).finally(() => client.destroy());
}

/** Nobody can delete a version of an object in it for a day. */
export function createLockedBucket(access: Access, Bucket: string) {
  return asAdmin(access, async (client) => {
    await client.send(new CreateBucketCommand({ Bucket, ObjectLockEnabledForBucket: true }));
    const Rule = { DefaultRetention: { Mode: "COMPLIANCE", Days: 1 } } as const;
    const ObjectLockConfiguration = { ObjectLockEnabled: "Enabled", Rule } as const;
    await client.send(new PutObjectLockConfigurationCommand({ Bucket, ObjectLockConfiguration }));
  });
}

/**
 * Enforces, in front of MinIO, what Amazon does under default retention: an object or a part must come with
 * Content-MD5 or an x-amz-checksum header. MinIO then checks the value.
 */
export async function demandChecksums(endpointUrl: string) {
  const { hostname, port } = new URL(endpointUrl);
  const writes: { url: string; refused: boolean }[] = [];
  const server = http.createServer((request, response) => {
    const { method, url = "" } = request;
    const { expect: _, ...headers } = request.headers;
    const refused =
      method === "PUT" && !Object.keys(headers).some((name) => /^content-md5$|^x-amz-checksum-/.test(name));
    if (method === "PUT") writes.push({ url, refused });
    if (refused) {
      const body = "<Error><Code>InvalidRequest</Code><Message>Object Lock needs a checksum</Message></Error>";
      return void request.resume().on("end", () => response.writeHead(400).end(body));
    }
    const onward = http.request({ hostname, port, path: url, method, headers, agent: false });
    onward.on("error", () => response.destroy());
    onward.on("response", (reply) => reply.pipe(response.writeHead(reply.statusCode ?? 502, reply.headers)));
    response.on("close", () => onward.destroy());
    request.pipe(onward);
  });
  await once(server.listen(0, hostname), "listening");
  return {
    endpointUrl: `http://${hostname}:${(server.address() as AddressInfo).port}`,
    writes,
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}

/**
 * A storage's Secret for a temporary MinIO user who has only the rights of the IAM policy in Percona's manual:
 * https://docs.percona.com/percona-xtrabackup/latest/xbcloud-s3.html, "Permissions setup".
 */
export function userUnderPerconasPolicy(access: Access, bucket: string) {
  const onObjects = ["PutObject", "GetObject", "DeleteObject"];
  // The policy also has PutObjectAcl and GetObjectAcl, which MinIO does not know.
  const Statement = [
    { Effect: "Allow", Action: ["s3:ListBucket"], Resource: `arn:aws:s3:::${bucket}` },
    { Effect: "Allow", Action: onObjects.map((name) => `s3:${name}`), Resource: `arn:aws:s3:::${bucket}/*` },
  ];
  return temporaryUser(access, Statement);
}

export function temporaryUser(access: Access, Statement: object[]) {
  return asAdmin(access, async (client) => {
    const signingRegion = access.region;
    const signer = await client.config.signer({ name: "sigv4", signingName: "sts", signingRegion, properties: {} });
    const url = new URL(access.endpointUrl);
    const Policy = JSON.stringify({ Version: "2012-10-17", Statement });
    const body = String(new URLSearchParams({ Action: "AssumeRole", Version: "2011-06-15", Policy }));
    const headers = { host: url.host, "content-type": "application/x-www-form-urlencoded" };
    const request = { method: "POST", protocol: "http:", hostname: url.hostname, path: "/", headers, body };
    const signed = await signer.sign(request, { signingService: "sts", signingRegion });
    const reply = await (await fetch(url, { method: "POST", headers: signed.headers, body })).text();
    const field = (name: string) => new RegExp(`<${name}>(.*)</${name}>`).exec(reply)?.[1] ?? expect.fail(reply);
    return {
      AWS_ACCESS_KEY_ID: field("AccessKeyId"),
      AWS_SECRET_ACCESS_KEY: field("SecretAccessKey"),
      AWS_SESSION_TOKEN: field("SessionToken"),
    };
  });
}
