// A browser's push service and a user's webhook, on loopback. It checks a push as RFC 8291 and
// RFC 8292 say, with Node's cryptography.

import assert from "node:assert/strict";
import {
  createDecipheriv,
  createECDH,
  createPublicKey,
  hkdfSync,
  randomBytes,
  verify,
} from "node:crypto";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { listen } from "./page.js";

export async function startPushService() {
  const [keys, auth] = [createECDH("prime256v1"), randomBytes(16)];
  const p256dh = keys.generateKeys();
  const service = { pushes: [], hooks: [], signers: new Set() };
  const server = createServer(async (request, response) => {
    const body = await buffer(request);
    if (request.url === "/push") {
      service.signers.add(signerOf(request.headers.authorization, service.origin));
      assert.equal(request.headers["content-encoding"], "aes128gcm");
      service.pushes.push(JSON.parse(decrypt(body, keys, auth)));
    } else {
      service.hooks.push(JSON.parse(body));
    }
    response.writeHead(201).end();
  });
  service.origin = `http://127.0.0.1:${await listen(server)}`;
  service.subscription = {
    endpoint: `${service.origin}/push`,
    keys: { p256dh: p256dh.toString("base64url"), auth: auth.toString("base64url") },
  };
  return service;
}

function signerOf(authorization, origin) {
  const [, signed, signature, signer] = /^vapid t=(.+)\.(.+), k=(.+)$/.exec(authorization);
  const point = Buffer.from(signer, "base64url");
  const [x, y] = [point.subarray(1, 33), point.subarray(33)].map((it) => it.toString("base64url"));
  const key = createPublicKey({ format: "jwk", key: { kty: "EC", crv: "P-256", x, y } });
  const proof = Buffer.from(signature, "base64url");
  assert(verify("sha256", Buffer.from(signed), { key, dsaEncoding: "ieee-p1363" }, proof));
  const { aud, exp } = JSON.parse(Buffer.from(signed.split(".")[1], "base64url"));
  assert.equal(aud, origin);
  assert(exp > Date.now() / 1000 && exp < Date.now() / 1000 + 86_400);
  return signer;
}

function decrypt(body, keys, auth) {
  const [salt, sender, record] = [body.subarray(0, 16), body.subarray(21, 86), body.subarray(86)];
  const info = Buffer.concat([Buffer.from("WebPush: info\0"), keys.getPublicKey(), sender]);
  const secret = hkdfSync("sha256", keys.computeSecret(sender), auth, info, 32);
  const derive = (name, bytes) =>
    Buffer.from(hkdfSync("sha256", secret, salt, `Content-Encoding: ${name}\0`, bytes));
  const cipher = createDecipheriv("aes-128-gcm", derive("aes128gcm", 16), derive("nonce", 12));
  cipher.setAuthTag(record.subarray(-16));
  const plain = Buffer.concat([cipher.update(record.subarray(0, -16)), cipher.final()]);
  assert.equal(plain.at(-1), 2);
  return plain.subarray(0, -1);
}
