// For tests of a server as E2B's JavaScript clients see it. tests/e2e/test_e2b.py runs them.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const hasUplink = /^\S+\t00000000\t/m.test(readFileSync("/proc/net/route", "utf8"));
if (hasUplink || !/(localhost|\.test)(:\d+)?$/.test(process.env.E2B_DOMAIN ?? "")) {
  throw new Error("these clients could reach E2B itself: run scripts/e2e -k e2b");
}

/** Returns the first true result. The timeout is only so that a failure ends. */
export async function eventually(check) {
  const deadline = Date.now() + 120_000;
  for (;;) {
    const result = await check();
    if (result) return result;
    assert.ok(Date.now() < deadline, "it never happened");
    await sleep(50);
  }
}

export function visit(sandbox, port, headers = {}) {
  const loopback = process.env.E2B_SANDBOX_URL;
  if (!loopback) return fetch(`https://${sandbox.getHost(port)}`, { headers });
  const route = { "E2b-Sandbox-Id": sandbox.sandboxId, "E2b-Sandbox-Port": String(port) };
  return fetch(loopback, { headers: { ...route, ...headers } });
}
