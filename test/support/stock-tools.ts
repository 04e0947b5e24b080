export const LZ4 = { name: "lz4", packages: ["lz4-c=1.10.0"] };
export const ZSTD = { name: "tools", packages: ["zstd=1.5.7"] };
