// Portkey listens on every interface, and has no option for the host.
const net = require("net");
const listen = net.Server.prototype.listen;

net.Server.prototype.listen = function (port, ...rest) {
  return listen.call(this, port, "127.0.0.1", rest.find((argument) => typeof argument === "function"));
};
