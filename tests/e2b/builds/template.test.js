// TEST_IMAGE has bash and busybox. tests/e2e/test_builds.py runs this.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Sandbox, Template, Volume } from "e2b";

import "../support.js";

test("a template is built with a file, and mounts a volume", async (context) => {
  const template = Template({ fileContextPath: import.meta.dirname })
    .fromImage(process.env.TEST_IMAGE)
    .copy("template.test.js", "/home/user/copied");
  await Template.build(template, "by-javascript", { cpuCount: 1, memoryMB: 256 });

  const volume = await Volume.create("by-javascript");
  const options = { volumeMounts: { "/data": volume }, requestTimeoutMs: 300_000 };
  const sandbox = await Sandbox.create("by-javascript", options);
  context.after(() => sandbox.kill());
  await sandbox.commands.run("/bin/cp copied /data/");
  assert.match(await volume.readFile("/copied"), /^\/\/ TEST_IMAGE/);
});
