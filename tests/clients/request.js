// Makes gRPC requests under a service config, one after another, and prints each one's status code.
//
// Usage: node request.js CONFIG ADDRESSES METHOD COUNT DEADLINE_MS

import grpc from "@grpc/grpc-js";

const [config, addresses, method, count, deadline] = process.argv.slice(2);
const client = new grpc.Client(addresses, grpc.credentials.createInsecure(), {
  "grpc.service_config": config,
  "grpc.enable_http_proxy": 0,
});

/** @param {Buffer} bytes @returns {Buffer} */
const same = (bytes) => bytes;

/** @param {number} number @returns {Promise<number>} */
function request(number) {
  const options = { deadline: Date.now() + Number(deadline) };
  return new Promise((resolve) =>
    client.makeUnaryRequest(method, same, same, Buffer.from(`${number}`), options, (error) =>
      resolve(error?.code ?? 0),
    ),
  );
}

await new Promise((resolve) => client.waitForReady(Date.now() + 10000, resolve));
// The channel is ready with its first server, and the others take a moment more.
await new Promise((resolve) => setTimeout(resolve, 500));
const codes = [];
for (let number = 0; number < Number(count); number++) {
  codes.push(await request(number));
}
client.close();
console.log(JSON.stringify(codes));
