export const LZ4 = { name: "lz4", packages: ["lz4-c=1.10.0"] };
