// Real servers and clients for connections that stay open. Each prints a line for each event.
//
// Usage: node streams.cjs server PORT | echo URL | node streams.cjs clients COUNT

const [role, ...args] = process.argv.slice(2);

// socket.io, and server-sent events at /events. A request for /drop closes every connection.
function server(port) {
  const { createSession } = require("better-sse");
  const sockets = new Set();
  const http = require("http").createServer(async (request, response) => {
    if (request.url === "/drop") {
      sockets.forEach((socket) => socket === request.socket || socket.destroy());
      return response.end();
    }
    const session = await createSession(request, response);
    console.log("sse");
    session.push("hush", "welcome");
  });
  http.on("connection", (socket) => sockets.add(socket));
  // Short, so that a client that does not answer pings is soon dropped.
  const io = new (require("socket.io").Server)(http, { pingInterval: 500, pingTimeout: 2500 });
  io.on("connection", (socket) => {
    console.log("socket.io");
    socket.on("disconnect", (why) => why === "ping timeout" && console.log(why));
  });
  http.listen(Number(port), "127.0.0.1", () => console.log("listening"));
}

// With their default rules, until each has connected twice.
function clients(count) {
  const { io } = require("socket.io-client");
  const { EventSource } = require("eventsource");
  console.log("loaded");
  const url = require("fs").readFileSync(0, "utf8").trim();
  let left = 4 * Number(count);
  const connected = (name) => () => {
    console.log(name);
    if (--left === 0) process.exit(0);
  };
  for (let client = 0; client < Number(count); client++) {
    io(url, { transports: ["websocket"], forceNew: true }).on("connect", connected("socket.io"));
    new EventSource(`${url}/events`).addEventListener("welcome", connected("sse"));
  }
  setTimeout(() => process.exit(1), 60_000);
}

({ server, clients })[role](...args);
