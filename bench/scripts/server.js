// A small app on $HOST:$PORT. /startup is the microseconds from $STARTED until it listened.
const http = require("http");
const clock = require("perf_hooks").performance;

let startup;
http
  .createServer((request, response) => response.end(request.url === "/startup" ? String(startup) : "0123456789".repeat(10)))
  .listen(process.env.PORT, process.env.HOST, () => {
    startup = Math.round((clock.timeOrigin + clock.now()) * 1000) - Number(process.env.STARTED);
  });
