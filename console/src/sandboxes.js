// The list of sandboxes.
import { askToCreate } from "./actions.js";
import { call, list, may, url } from "./api.js";
import { fill, h } from "./dom.js";
import { mebibytes, nameOf, runtimeOf, shape, shortId } from "./format.js";
import { poll } from "./live.js";
import { recoveryMark, undismissed } from "./recovery.js";
import { drawSparkline, measure } from "./usage.js";
import { ago, badge, button, card, empty, heading, input, table, tile } from "./widgets.js";

const MOST_ROWS = 200;
const MOST_MEASURED = 12;

/** @param {Sandbox} sandbox */
export const labelsOf = (sandbox) => Object.entries(sandbox.metadata).map((pair) => pair.join("="));

/** @param {Sandbox} sandbox */
function cells(sandbox) {
  const origin = sandbox.forked_from && `fork of ${shortId(sandbox.forked_from)}`;
  const notes = [sandbox.name && shortId(sandbox.id), origin, ...labelsOf(sandbox)];
  const link = h("a", { href: url`#/sandboxes/${sandbox.id}` }, nameOf(sandbox));
  const reason = sandbox.state_reason && h("small", {}, sandbox.state_reason);
  return [
    h("div", "named", link, h("small", {}, notes.filter(Boolean).join(" · "))),
    h("div", "named", h("div", "row", badge(sandbox.state), recoveryMark(sandbox)), reason),
    h("div", "named", sandbox.template, h("small", {}, shape(sandbox.resources))),
    h("div", { className: "spark", id: `cpu-${sandbox.id}` }),
    h("div", { className: "spark", id: `memory-${sandbox.id}` }),
    ago(sandbox.created_at),
  ];
}

/** @param {Sandbox[]} all @param {Host} host */
function summary(all, host) {
  const running = all.filter(({ state }) => state === "running").length;
  const asleep = all.filter(({ state }) => state === "paused" || state === "suspended").length;
  const [used, most] = [host.used.memory_mib, host.capacity.memory_mib];
  return [
    tile("Running", `${running}`, `of ${all.length}`, running / all.length),
    tile("Asleep", `${asleep}`, "paused or suspended"),
    tile("Host memory", mebibytes(used), `of ${mebibytes(most)}`, used / most),
    tile("Runtime", runtimeOf(host), ""),
  ];
}

/** @param {View} view */
export function showSandboxes(view) {
  /** @type {Sandbox[]} */
  let all = [];
  const tiles = h("div", "tiles");
  const count = h("span");
  const filter = input({ type: "search", ariaLabel: "Filter", placeholder: "Filter   /" });
  const rows = table(
    ["Sandbox", "State", "Template", "CPU", "Memory", "Created"],
    cells,
    empty("No sandboxes", "Those made with the command line, an SDK or an agent appear here."),
  );

  function draw() {
    const matches = all.filter((each) =>
      [each.id, each.name, each.state, each.template, ...labelsOf(each)]
        .join(" ")
        .toLowerCase()
        .includes(filter.value.trim().toLowerCase()),
    );
    const shown = matches.slice(0, MOST_ROWS);
    count.textContent = shown.length < all.length ? `${shown.length} of ${all.length}` : "All";
    rows.show(shown);
    for (const sandbox of shown) {
      for (const what of /** @type {const} */ (["cpu", "memory"])) {
        const cell = document.getElementById(`${what}-${sandbox.id}`);
        if (cell) drawSparkline(cell, sandbox, what);
      }
    }
    return shown;
  }

  /** Shows the newest while the rest of the first listing arrives. @param {Sandbox[]} newest */
  function drawEarly(newest) {
    if (all.length > 0) return;
    all = newest.map(undismissed);
    draw();
    count.textContent = "Loading…";
  }

  filter.oninput = draw;
  const create = button("New sandbox", () => askToCreate(), { icon: "plus", kind: "primary" });
  view.root.append(
    heading("Sandboxes", "Each is a microVM of its own.", may("member") && create),
    tiles,
    card(count, [filter], rows.element),
  );
  poll(view, async () => {
    const listing = list("/sandboxes", drawEarly);
    const [sandboxes, host] = await Promise.all([listing, call("GET", "/host")]);
    all = sandboxes.map(undismissed);
    fill(tiles, ...summary(all, host));
    const running = draw().filter(({ state }) => state === "running");
    await Promise.all(running.slice(0, MOST_MEASURED).map(measure));
    draw();
  });
}
