export { type PackedFile, packFiles, packFolder } from "./tar-pack.ts";
export { unpackInto } from "./tar-unpack.ts";
