// Tells the time, once at / and every second at /events. It stays awake for as
// long as anyone listens to the stream.
const http = require("node:http");

const server = http.createServer((request, response) => {
  if (request.url !== "/events") {
    response.writeHead(200, { "Content-Type": "text/plain; charset=utf-8" });
    response.end(`It is ${new Date().toISOString()}.\n`);
    return;
  }
  response.writeHead(200, { "Content-Type": "text/event-stream" });
  const tell = () => response.write(`data: ${new Date().toISOString()}\n\n`);
  const timer = setInterval(tell, 1000);
  response.on("close", () => clearInterval(timer));
  tell();
});

server.listen(process.env.PORT ?? 3000, process.env.HOST ?? "127.0.0.1");
process.on("SIGTERM", () => server.close());
