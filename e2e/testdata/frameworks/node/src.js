const fs = require("node:fs");
const http = require("node:http");
const path = require("node:path");

const file = path.join("uploads", "visits");

http.createServer((request, response) => {
  if (request.method !== "POST") return response.end();
  fs.appendFileSync(file, "x");
  response.end(String(fs.statSync(file).size));
}).listen(process.env.PORT, process.env.HOST);
