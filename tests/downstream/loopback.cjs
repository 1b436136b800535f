// A preload for `node --require`: the program listens on loopback, and connects nowhere else.
const net = require("node:net");

const { listen } = net.Server.prototype;
net.Server.prototype.listen = function (first, ...rest) {
  const port = typeof first === "object" ? first.port : first;
  return listen.call(this, Number(port), "127.0.0.1", ...rest.filter((x) => x instanceof Function));
};

const { connect } = net.Socket.prototype;
net.Socket.prototype.connect = function (...given) {
  const [first, second] = Array.isArray(given[0]) ? given[0] : given;
  const host = (typeof first === "object" ? first.host : typeof second === "string" && second) || "localhost";
  if (!["127.0.0.1", "localhost"].includes(host)) throw new Error(`${host} is not loopback`);
  return connect.apply(this, given);
};
