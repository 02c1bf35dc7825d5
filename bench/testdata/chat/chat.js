// A WebSocket server with the heartbeat that the ws package recommends. It answers
// each message with the number of messages that the socket has sent.
const { createServer } = require("http");
const { WebSocketServer } = require("ws");

const server = createServer((_, response) => response.end());
const sockets = new WebSocketServer({ server });
sockets.on("connection", (socket) => {
  let messages = 0;
  socket.isAlive = true;
  socket.on("pong", () => (socket.isAlive = true));
  socket.on("message", () => socket.send(String(++messages)));
});
setInterval(() => {
  for (const socket of sockets.clients) {
    if (!socket.isAlive) socket.terminate();
    socket.isAlive = false;
    socket.ping();
  }
}, 30000);
server.listen(process.env.PORT, process.env.HOST);
