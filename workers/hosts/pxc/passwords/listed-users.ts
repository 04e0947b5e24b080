import { PRIVILEGE_NAME, SYSTEM_USERS } from "../../../../shared/engines/mysql/system-users.ts";
import { Refusal } from "../../../../shared/errors.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { CustomUser } from "../../../agent/engines/mysql/accounts/apply-users.ts";

/** Holds the password of each user that names no Secret, under the user's name. */
export function generatedPasswordsName(cluster: string): string {
  return `${cluster}-custom-user-secret`;
}

export function listedUsers({ metadata, spec }: PxcCluster): CustomUser[] {
  const listed = spec?.users ?? [];
  return listed.map(({ name = "", passwordSecretRef, hosts, dbs = [], grants = [], withGrantOption }, index) => {
    const refuse = (message: string): Refusal => new Refusal("InvalidSpec", `spec.users[${index}].${message}.`);
    if (!name) throw refuse("name is missing. Set it");
    if (SYSTEM_USERS.some((user) => user === name) || /^(refloat_|mysql\.|mariadb\.)/.test(name))
      throw refuse(`name is ${name}, which is a system account. Choose another`);
    if (listed.findIndex((other) => other.name === name) !== index) throw refuse(`name repeats ${name}. List it once`);
    const bad = grants.find((grant) => !PRIVILEGE_NAME.test(grant));
    if (bad !== undefined) throw refuse(`grants has ${JSON.stringify(bad)}. Give privileges' names, such as SELECT`);
    if (!passwordSecretRef?.name && !/^\w[\w.-]*$/.test(name))
      throw refuse("name cannot be a key of a Secret. Give the user a passwordSecretRef");
    const password = passwordSecretRef?.name
      ? { secretName: passwordSecretRef.name, secretKey: passwordSecretRef.key || "password" }
      : { secretName: generatedPasswordsName(metadata.name), secretKey: name };
    return {
      name,
      password,
      hosts: hosts?.length ? hosts : ["%"],
      dbs,
      grants,
      withGrantOption: Boolean(withGrantOption),
    };
  });
}
