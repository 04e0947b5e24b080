// `node slow-link.mjs PORT`: a loopback proxy to PORT, with a round trip of 30 ms and 25 MB/s each way for each
// connection. It prints its own port, and ends with its standard input.
import { connect, createServer } from "node:net";

const HOST = "127.0.0.1";
const ONE_WAY_MS = 15;
const BYTES_PER_MS = 25_000;
/** How far the sender may run ahead of the link, as into a socket's buffer. */
const BUFFERED_MS = 20;

/**
 * @param {import("node:net").Socket} from
 * @param {import("node:net").Socket} to
 * @param {number} freeAt When the link can take its next byte.
 */
function relay(from, to, freeAt) {
  /** @type {{ at: number, chunk?: Buffer }[]} */
  const onTheWay = [];
  const isFull = () => freeAt - performance.now() > BUFFERED_MS || to.writableLength > BUFFERED_MS * BYTES_PER_MS;
  const deliver = () => {
    for (let next = onTheWay[0]; next && next.at <= performance.now(); next = onTheWay[0]) {
      onTheWay.shift();
      if (next.chunk) to.write(next.chunk);
      else to.end();
    }
    if (!isFull()) from.resume();
    if (onTheWay[0]) setTimeout(deliver, Math.max(onTheWay[0].at - performance.now(), 4));
  };
  /** @param {Buffer} [chunk] */
  const accept = (chunk) => {
    freeAt = Math.max(freeAt, performance.now()) + (chunk?.length ?? 0) / BYTES_PER_MS;
    if (onTheWay.push({ at: freeAt + ONE_WAY_MS, chunk }) === 1) setTimeout(deliver, ONE_WAY_MS);
    if (isFull()) from.pause();
  };
  from.on("data", accept).on("end", accept);
  from.on("error", () => to.destroy());
  to.on("drain", () => isFull() || from.resume());
}

const options = { allowHalfOpen: true, noDelay: true };
const proxy = createServer(options, (client) => {
  const server = connect({ ...options, host: HOST, port: Number(process.argv[2]) });
  // The handshake takes a round trip.
  relay(client, server, performance.now() + 2 * ONE_WAY_MS);
  relay(server, client, 0);
});
proxy.listen(0, HOST, () => console.log(/** @type {import("node:net").AddressInfo} */ (proxy.address()).port));
process.stdin.resume().on("end", () => process.exit());
