// A shop on Express, with its products in Redis.
const express = require("express");
const redis = require("redis");

async function main() {
  const store = redis.createClient({ socket: { host: process.env.REDIS_HOST, port: process.env.REDIS_PORT } });
  await store.connect();
  const products = Array.from({ length: 200 }, (_, n) => ({ name: `Product ${n + 1}`, price: ((n + 1) * 7) % 100 }));
  await store.multi().del("products").rPush("products", products.map((product) => JSON.stringify(product))).exec();
  const first = async (count) => (await store.lRange("products", 0, count - 1)).map((text) => JSON.parse(text));

  const app = express();
  app.set("views", __dirname);
  app.get("/", async (_, response) => response.render("index.ejs", { products: await first(20) }));
  app.get("/report", async (_, response) => {
    const prices = {};
    for (const { price } of await first(200)) prices[price] = (prices[price] ?? 0) + 1;
    response.json({ title: "Product 20", prices });
  });
  app.listen(process.env.PORT, process.env.HOST);
}

main();
