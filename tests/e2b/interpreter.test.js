import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Sandbox, TimeoutError } from "@e2b/code-interpreter";

import "./support.js";

const notebook = await Sandbox.create({ timeoutMs: 3_600_000 });
after(() => notebook.kill());

test("smoke: state persists, and long text arrives whole", async () => {
  await notebook.runCode("text = '€' * 50_000");
  const { logs, text } = await notebook.runCode("print(text); len(text)");
  assert.equal(logs.stdout.join(""), "€".repeat(50_000) + "\n");
  assert.equal(text, "50000");
});

test("results are rich, and errors are results", async () => {
  const code = "from IPython.display import HTML; display(HTML('<b>hi</b>')); 1 / 0";
  const { results, error } = await notebook.runCode(code);
  assert.deepEqual([results[0].html, error.name], ["<b>hi</b>", "ZeroDivisionError"]);
});

test("an interrupt keeps the variables", async () => {
  await notebook.runCode("turns = 0");
  const endless = notebook.runCode("while True: turns += 1", { timeoutMs: 1000 });
  await assert.rejects(endless, TimeoutError);
  assert.equal((await notebook.runCode("turns > 0")).text, "True");
});
