// A sandbox's network log as it grows, the hosts that it was refused, and its policy.
import { call, may, url } from "./api.js";
import { h, sync } from "./dom.js";
import { bytes, clock } from "./format.js";
import { follow } from "./live.js";
import { describe, destinationOf, editPolicy, ruleFor } from "./policy.js";
import * as ui from "./widgets.js";

const MOST_ROWS = 300;
const MOST_BLOCKED = 50;

/** @param {NetworkEntry} entry */
const textOf = ({ host, path }) => `${host}${path ?? ""}`.toLowerCase();

/** @param {NetworkEntry} entry */
function cells(entry) {
  const { host, port, method, path, status, secrets, count } = entry;
  const place = port && port !== 80 && port !== 443 ? `${host}:${port}` : host;
  const notes = [method ?? entry.protocol, path, status && `→ ${status}`, entry.error];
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
  /**
   * In the order first seen, and none ever leaves: a guest must not be able to move another host's
   * button under the pointer.
   * @type {Map<string, Destination>}
   */
  const blocked = new Map();
  /** @type {Policy | undefined} */
  let policy;

  /** @param {(egress: Egress) => void} edit */
  async function apply(edit) {
    policy = await editPolicy(id, edit);
    draw();
  }

  /** @param {Destination} rule */
  const allow = (rule) =>
    apply((egress) => {
      const others = (egress.allow ?? []).filter((each) => describe(each) !== describe(rule));
      egress.allow = [...others, rule];
    });

  function askToAllow() {
    const host = ui.input({ required: true, placeholder: "example.com or *.example.com" });
    const submit = () => allow(destinationOf(host.value.trim()));
    ui.ask({ title: "Allow a host", verb: "Allow", submit }, ui.field("Host", host));
  }

  /** @param {{name: string, rule: Destination, allowed: boolean}} item */
  function blockedRow({ name, rule, allowed }) {
    const look = /** @type {const} */ ({ icon: "check", kind: "primary", name: `Allow ${name}` });
    const act = may("member") && ui.button("Allow", () => allow(rule), look);
    // It takes over the focus. Otherwise a second Enter would allow the next host.
    const done = Object.assign(ui.badge("allowed"), { tabIndex: -1 });
    return h("li", {}, h("span", "mono", name), allowed ? done : act);
  }

  /** @param {{side: "allow" | "deny", name: string}} item */
  function ruleRow({ side, name }) {
    const remove = () =>
      apply((egress) => (egress[side] = egress[side]?.filter((each) => describe(each) !== name)));
    const words = h("span", "mono", h("b", side, side), name);
    return h("li", {}, words, ui.iconButton("close", `Remove ${side} ${name}`, remove));
  }

  /** @param {"allow" | "deny"} side */
  const rulesOf = (side) =>
    (policy?.egress[side] ?? []).map((each) => ({ side, name: describe(each) }));

  function draw() {
    const word = filter.value.trim().toLowerCase();
    const wanted = entries.filter(({ action }) => action === "deny" || !onlyBlocked.checked);
    rows.show(wanted.filter((each) => textOf(each).includes(word)));

    const open = new Set(rulesOf("allow").map(({ name }) => name));
    const hosts = [...blocked].map(([name, rule]) => ({ name, rule, allowed: open.has(name) }));
    sync(blockedList, hosts, blockedRow);
    blockedNote.textContent = blocked.size ? `Only the first ${MOST_BLOCKED}.` : "None so far.";
    blockedNote.hidden = blocked.size > 0 && blocked.size < MOST_BLOCKED;

    sync(ruleList, [...rulesOf("deny"), ...rulesOf("allow")], ruleRow);
    if (!policy) return;
    const profiles = policy.profiles?.length ? `Profiles: ${policy.profiles.join(", ")}. ` : "";
    const rest = policy.egress.default_action === "allow" ? "allowed" : "blocked";
    policyNote.textContent = `${profiles}Everything else is ${rest}.`;
  }

  const rows = ui.table(
    ["Time", "Decision", "Destination", "Rule", "Bytes"],
    cells,
    ui.empty("Nothing to show", "Each lookup, connection and request appears here as it happens."),
  );
  const filter = ui.input({ type: "search", ariaLabel: "Filter", placeholder: "Filter   /" });
  const onlyBlocked = ui.input({ type: "checkbox" });
  filter.oninput = onlyBlocked.oninput = draw;
  const [blockedList, ruleList] = [h("ul", "rules"), h("ul", "rules")];
  const [blockedNote, policyNote] = [h("p", "padded muted"), h("p", "padded muted")];
  const add = ui.iconButton("plus", "Allow a host", askToAllow);
  const panels = h(
    "div",
    "view",
    ui.card("Blocked hosts", [], h("div", "blocked", blockedList, blockedNote)),
    may("member") && ui.card("Policy", [add], ruleList, policyNote),
  );
  const log = ui.card("Live log", [filter, ui.tick(onlyBlocked, "Only blocked")], rows.element);
  view.root.append(h("div", "pair network", log, panels));
  draw();

  async function loadPolicy() {
    policy = await call("GET", url`/sandboxes/${id}/network-policy`);
    draw();
  }
  if (may("member")) loadPolicy().catch((error) => ui.notify(ui.messageOf(error), true));

  let drawing = 0;
  follow(view, url`/sandboxes/${id}/network-log`, (frames) => {
    const fresh = frames.flatMap((frame) => (frame.type === "network" ? [frame.entry] : []));
    for (const rule of fresh.flatMap((entry) => ruleFor(entry) ?? []))
      if (blocked.size < MOST_BLOCKED) blocked.set(describe(rule), rule);
    entries = [...fresh.reverse(), ...entries].slice(0, MOST_ROWS);
    cancelAnimationFrame(drawing);
    drawing = requestAnimationFrame(draw);
  });
}
