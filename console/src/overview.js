// A sandbox's charts, settings and previews.
import { call, may, url } from "./api.js";
import { fill, h, sync } from "./dom.js";
import { bytes, mebibytes, runtimeOf, shape, shortId } from "./format.js";
import { labelsOf } from "./sandboxes.js";
import { drawChart, latest, reading } from "./usage.js";
import * as ui from "./widgets.js";

/** @param {Sandbox} sandbox */
function details(sandbox) {
  const { forked_from: parent, resources, secrets } = sandbox;
  const labels = labelsOf(sandbox);
  const facts = Object.entries({
    Template: sandbox.template,
    Size: `${shape(resources)} · ${mebibytes(resources.disk_mib)} disk`,
    Runtime: runtimeOf(sandbox),
    Created: ui.ago(sandbox.created_at),
    "When idle": `${sandbox.idle_action} after ${sandbox.idle_timeout}`,
    "Forked from": parent && h("a", { href: url`#/sandboxes/${parent}` }, shortId(parent)),
    Secrets: secrets.length > 0 && ui.chips(secrets.map(({ name }) => name)),
    Labels: labels.length > 0 && ui.chips(labels),
  });
  const rows = facts.map(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : []));
  return h("dl", {}, ...rows.flat());
}

/** @param {Stats} stats */
function counters(stats) {
  const { disk_current: used, disk_max: most, network_rx_bytes: received } = stats;
  return [
    ui.tile("Disk", bytes(used), `of ${bytes(most)}`, Math.min(used / most, 1)),
    ui.tile("Processes", `${stats.pids_current}`, ""),
    ui.tile("Received", bytes(received), `${bytes(stats.network_tx_bytes)} sent`),
    ui.tile("Blocked", `${stats.tcp_denied_connections}`, "connections"),
  ];
}

/** It is not polled: each request would be an entry of the audit log. @param {string} id */
function previews(id) {
  const rows = ui.table(
    ["Port", "Visibility", ""],
    (/** @type {Exposure} */ { port, visibility, browser_url: href }) => [
      h("a", { href, target: "_blank", rel: "noopener noreferrer" }, `Port ${port} ↗`),
      visibility,
      ui.iconButton("close", `Close port ${port}`, () => set(port, "close")),
    ],
    ui.empty("No open ports", "Open one to see what a server in the sandbox shows."),
  );
  /** @returns {Promise<void>} */
  const load = async () => rows.show((await call("GET", url`/sandboxes/${id}/ports`)).exposures);
  /** @param {number} port @param {string} verb @returns {Promise<void>} */
  const set = (port, verb) =>
    call("POST", url`/sandboxes/${id}/ports/${port}/${verb}`, {}).then(load);
  function askToOpen() {
    const port = ui.input({ type: "number", min: "1", max: "65535", required: true });
    ui.ask(
      { title: "Open a preview", verb: "Open", submit: () => set(port.valueAsNumber, "open") },
      ui.field("Port", port, "Only those who have its link can see it."),
    );
  }
  load().catch((error) => ui.notify(ui.messageOf(error), true));
  return ui.card("Previews", [ui.button("Open a port", askToOpen, { icon: "plus" })], rows.element);
}

/** @param {View} view @param {Sandbox} first */
export function showOverview({ root }, first) {
  const charts = /** @type {const} */ (["cpu", "memory"]).map((what) => {
    const [figure, chart] = [h("strong", "figure"), h("div", "chart")];
    const card = ui.card(what === "cpu" ? "CPU" : "Memory", [figure], chart);
    return { what, figure, chart, card };
  });
  const [tiles, facts] = [h("div", "tiles"), h("div", "padded")];
  root.append(
    h("div", "pair", ...charts.map(({ card }) => card)),
    tiles,
    h("div", "pair", ui.card("Details", [], facts), may("member") && previews(first.id)),
  );
  return (/** @type {Sandbox} */ sandbox) => {
    for (const { what, figure, chart } of charts) {
      figure.textContent = reading(sandbox, what);
      drawChart(chart, sandbox, what);
    }
    const stats = latest(sandbox)?.stats;
    fill(tiles, ...(stats ? counters(stats) : []));
    sync(facts, [sandbox], details);
  };
}
