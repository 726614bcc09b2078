// A sandbox's network log as it grows.
import { networkPanels } from "./network_panels.js";
import { url } from "./api.js";
import { h } from "./dom.js";
import { bytes, clock } from "./format.js";
import { follow } from "./live.js";
import * as ui from "./widgets.js";

const MOST_ROWS = 300;

/** @param {NetworkEntry} entry */
const textOf = ({ host, path }) => `${host}${path ?? ""}`.toLowerCase();

/** @param {NetworkEntry} entry */
function cells(entry) {
  const { host, port, method, path, status, secrets, count } = entry;
  const place = port && port !== 80 && port !== 443 ? `${host}:${port}` : host;
  const notes = [method ?? entry.protocol, path, status && `→ ${status}`, entry.error, entry.note];
  const note = [...notes, count > 1 && `×${count}`].filter(Boolean).join(" ");
  const size = entry.bytes_sent + entry.bytes_received;
  return [
    h("span", "mono muted", clock(entry.time)),
    ui.badge(entry.action === "allow" ? "allowed" : "blocked"),
    h("div", "named", h("span", { title: place }, place), h("small", { title: note }, note)),
    h("div", "named", h("span", "mono muted", entry.rule), ui.chips(secrets)),
    size > 0 && bytes(size),
  ];
}

/** @param {View} view @param {Sandbox} sandbox */
export function showNetwork(view, { id }) {
  /** Newest first. @type {NetworkEntry[]} */
  let entries = [];
  const panels = networkPanels(view, id);

  function draw() {
    const word = filter.value.trim().toLowerCase();
    const wanted = entries.filter(({ action }) => action === "deny" || !onlyBlocked.checked);
    rows.show(wanted.filter((each) => textOf(each).includes(word)));
    panels.draw();
  }

  const rows = ui.table(
    ["Time", "Decision", "Destination", "Rule", "Bytes"],
    cells,
    ui.empty("Nothing to show", "Each lookup, connection and request appears here as it happens."),
  );
  const filter = ui.input({ type: "search", ariaLabel: "Filter", placeholder: "Filter   /" });
  const onlyBlocked = ui.input({ type: "checkbox" });
  filter.oninput = onlyBlocked.oninput = draw;
  const log = ui.card("Live log", [filter, ui.tick(onlyBlocked, "Only blocked")], rows.element);
  view.root.append(h("div", "pair network", log, panels.element));
  draw();

  let drawing = 0;
  follow(view, url`/sandboxes/${id}/network-log`, (frames) => {
    const fresh = frames.flatMap((frame) => (frame.type === "network" ? [frame.entry] : []));
    panels.take(fresh);
    entries = [...fresh.reverse(), ...entries].slice(0, MOST_ROWS);
    cancelAnimationFrame(drawing);
    drawing = requestAnimationFrame(draw);
  });
}
