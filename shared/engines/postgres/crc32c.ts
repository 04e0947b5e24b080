/** Node's zlib has only the other CRC-32. */
const TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  return crc;
});

export function crc32c(...parts: Uint8Array[]): number {
  let crc = -1;
  for (const part of parts)
    for (let at = 0; at < part.length; at++) crc = (crc >>> 8) ^ (TABLE[(crc ^ (part[at] as number)) & 0xff] as number);
  return ~crc >>> 0;
}
