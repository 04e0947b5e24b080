import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { command } from "../command.ts";
import { node } from "../test-node.ts";

/** For each common name, the three keys of a Secret. All are signed by one new authority. */
export async function issueCertificates(...names: string[]) {
  const cwd = await mkdtemp(join(tmpdir(), "refloat-certificates-"));
  const env = { PATH: node.binDirs.join(":") };
  const read = (file: string) => readFile(join(cwd, file), "utf8");
  const request = (file: string, name: string, ...more: string[]) => {
    const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", `${file}.key`];
    return command("openssl", ["req", "-x509", ...key, "-out", `${file}.crt`, "-subj", `/CN=${name}`, ...more], {
      cwd,
      env,
    });
  };
  try {
    await request("ca", "authority");
    const issued = [];
    for (const name of names) {
      await request("tls", name, "-CA", "ca.crt", "-CAkey", "ca.key");
      issued.push({
        "ca.crt": await read("ca.crt"),
        "tls.crt": await read("tls.crt"),
        "tls.key": await read("tls.key"),
      });
    }
    return issued;
  } finally {
    await rm(cwd, { recursive: true });
  }
}
