// Runs an exported service config in a real gRPC client, against a loopback server that delays each
// reply by a draw from the same latencies, and compares the result with the prediction.
//
// Usage: npm install && node grpc.js PATH/TO/slackline

import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import grpc from "@grpc/grpc-js";

// Times are long, so that a timer's millisecond of delay stays within sampling error.
const DEADLINE_MS = 3000;
const REQUESTS = 30000;
const PER_SECOND = 500;
const PATH = "/test.Echo/Call";

/** A synthetic latency in ms: a lognormal body, and a tenth that are eight times as slow.
 * @returns {number} */
function latency() {
  const normal = Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random());
  return Math.round(400 * Math.exp(0.6 * normal) * (Math.random() < 0.1 ? 8 : 1)) + 1;
}

/** @param {Buffer} bytes @returns {Buffer} */
const same = (bytes) => bytes;

const latencies = Array.from({ length: 200000 }, latency);
const folder = mkdtempSync(join(tmpdir(), "grpc-"));
writeFileSync(join(folder, "times.csv"), `latency_ms\n${latencies.join("\n")}\n`);
const hedge = ["hedge", join(folder, "times.csv"), "--deadline", `${DEADLINE_MS}ms`, "--target", "98%", "--persistence", "0"];
const output = execFileSync(process.argv[2], [...hedge, "--export", "grpc", "--json", "--out", folder]);
const { advice } = JSON.parse(output.toString());
const config = readFileSync(join(folder, "grpc.json"), "utf8");
rmSync(folder, { recursive: true });

const calls = new Array(REQUESTS).fill(0);
const server = new grpc.Server();
/** @type {grpc.handleUnaryCall<Buffer, Buffer>} */
const serve = (call, reply) => {
  calls[call.request.readUInt32BE()] += 1;
  const delay = latencies[Math.floor(Math.random() * latencies.length)];
  const timer = setTimeout(() => reply(null, call.request), delay);
  call.on("cancelled", () => clearTimeout(timer));
};
server.register(PATH, serve, same, same, "unary");
const port = await new Promise((resolve, reject) =>
  server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (error, bound) =>
    error ? reject(error) : resolve(bound),
  ),
);
const client = new grpc.Client(`127.0.0.1:${port}`, grpc.credentials.createInsecure(), {
  "grpc.service_config": config,
  "grpc.enable_http_proxy": 0,
});

/** Whether request `number` is on time.
 * @param {number} number @returns {Promise<boolean>} */
function request(number) {
  const message = Buffer.alloc(4);
  message.writeUInt32BE(number);
  return new Promise((resolve) =>
    setTimeout(
      () => {
        const options = { deadline: Date.now() + DEADLINE_MS };
        client.makeUnaryRequest(PATH, same, same, message, options, (error) => resolve(!error));
      },
      200 + (1000 * number) / PER_SECOND,
    ),
  );
}

const onTime = await Promise.all(calls.map((_, number) => request(number)));
client.close();
server.forceShutdown();

/** @param {string} name @param {number[]} values @param {number} predicted @returns {boolean} */
function agrees(name, values, predicted) {
  const mean = values.reduce((sum, value) => sum + value, 0) / values.length;
  const error = Math.sqrt(values.reduce((sum, value) => sum + (value - mean) ** 2, 0)) / values.length;
  console.log(`${name}: predicted ${predicted.toFixed(4)}, measured ${mean.toFixed(4)} ± ${(2 * error).toFixed(4)}`);
  return Math.abs(mean - predicted) <= 2 * error;
}

console.log(`today ${advice.on_time_today.toFixed(4)}; calls at ${advice.offsets.join(", ")} s`);
const results = [
  agrees("share on time", onTime.map(Number), advice.on_time_rate),
  agrees("calls a request", calls, advice.calls_per_request),
];
process.exitCode = results.every(Boolean) ? 0 : 1;
