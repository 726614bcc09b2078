// The panels beside the network log: the hosts that were blocked, and the policy. Each verdict in
// them is the server's.
import { call, may, url, watch } from "./api.js";
import { h, sync } from "./dom.js";
import { poll } from "./live.js";
import {
  addRule,
  attemptIn,
  attemptUnder,
  describe,
  destinationOf,
  removeRule,
  ruleFor,
  rulesOf,
} from "./policy.js";
import { Undoable } from "./undo.js";
import * as ui from "./widgets.js";

const MOST_BLOCKED = 50;
/** @type {Record<string, string>} */
const DEFAULTS = { allow: "is allowed", deny: "is blocked", ask: "waits for an answer" };

/** @typedef {import("./policy.js").Rule} Rule */

/** @param {Rule} rule */
const nameOf = ({ side, to }) => `${side} ${describe(to)}`;

/** Returns the panels, and the function that takes the log's entries. @param {View} view */
export function networkPanels(view, /** @type {string} */ id) {
  /**
   * In the order first seen, and none ever leaves: a guest must not be able to move another host's
   * button under the pointer. `refusal` is the rule that refused its latest attempt, if one did.
   * @type {Map<string, {to: Destination, attempt: Attempt, refusal: string}>}
   */
  const blocked = new Map();
  /** @type {Policy | undefined} */
  let policy;
  /** By the name of a blocked host or of a rule. @type {Map<string, Verdict>} */
  let verdicts = new Map();
  /** @type {string[]} */
  let unchecked = [];

  const undoable = new Undoable({
    nameOf,
    verb: "Remove",
    done: "Removed",
    remove: (rule) => removeRule(id, rule),
    restore: (rule) => addRule(id, rule),
  });
  /** @param {Destination} to */
  const allow = (to) => addRule(id, { side: "allow", to });

  function askToAllow() {
    const host = ui.input({ required: true, placeholder: "example.com or *.example.com" });
    const submit = () => allow(destinationOf(host.value.trim()));
    ui.ask({ title: "Allow a host", verb: "Allow", submit }, ui.field("Host", host));
  }

  /** A rule of the document in its own words, and any other by its id. @param {string} rule */
  function explain(rule) {
    const [, list, at] = /^egress\.(allow|deny)\[(\d+)\]$/.exec(rule) ?? [];
    const side = list === "allow" ? "allow" : "deny";
    const to = policy?.egress[side][Number(at)];
    return to ? nameOf({ side, to }) : rule;
  }

  /** @param {{name: string, to: Destination, state?: string, by?: string}} item */
  function blockedRow({ name, to, state, by }) {
    const look = /** @type {const} */ ({ icon: "check", kind: "primary", name: `Allow ${name}` });
    // It takes over the focus. Otherwise a second Enter would allow the next host.
    const badge = state && Object.assign(ui.badge(state), { tabIndex: -1 });
    const why = by && h("small", { title: by }, `by ${by}`);
    const control = state === "allowable" ? ui.button("Allow", () => allow(to), look) : badge;
    return h("li", {}, h("div", "named", h("span", "mono", name), why), control);
  }

  /** @param {import("./undo.js").Row<Rule> & {by?: string}} row */
  function ruleRow(row) {
    const { side, to } = row.item;
    const text = h("span", "mono", h("b", row.by ? "muted" : side, side), describe(to));
    const why = row.by && h("small", { className: "deny", title: row.by }, `blocked by ${row.by}`);
    const words = h("div", "named", text, why);
    return h("li", row.removed ? "removed" : "", words, undoable.control(row));
  }

  function draw() {
    const rules = policy ? rulesOf(policy) : [];
    const listed = new Set(rules.map(nameOf));
    const hosts = [...blocked].map(([name, { to, refusal }]) => {
      const verdict = verdicts.get(name);
      if (!verdict) return { name, to };
      const { action, rule } = verdict;
      if (action === "allow" && unchecked.includes(refusal))
        return { name, to, state: "blocked", by: explain(refusal) };
      const allowable = rule === "default" && !listed.has(nameOf({ side: "allow", to }));
      const state = action === "allow" ? "allowed" : allowable ? "allowable" : "blocked";
      return { name, to, state, by: explain(rule) };
    });
    sync(blockedList, hosts, blockedRow);
    blockedNote.textContent = blocked.size ? `Only the first ${MOST_BLOCKED}.` : "None so far.";
    blockedNote.hidden = blocked.size > 0 && blocked.size < MOST_BLOCKED;
    if (!policy) return;

    const rows = undoable.rows(rules).map((row) => {
      const verdict = !row.removed && verdicts.get(nameOf(row.item));
      return verdict && verdict.action === "deny" ? { ...row, by: explain(verdict.rule) } : row;
    });
    sync(ruleList, rows, ruleRow);
    const profiles = policy.profiles.length ? `Profiles: ${policy.profiles.join(", ")}. ` : "";
    const rest = DEFAULTS[policy.egress.default_action];
    policyNote.textContent = `${profiles}Everything else ${rest}.`;
  }

  const readPolicy = watch(url`/sandboxes/${id}/network-policy`);
  let asked = "";
  /** Each check is audited, so it asks only when the answer can have changed. */
  async function refresh() {
    const before = asked;
    asked = ""; // After a failure the server may have other profiles.
    /** @type {Policy} */
    const latest = await readPolicy();
    const question = JSON.stringify([latest, ...blocked.values()]);
    try {
      if (question !== before) await check(latest);
      asked = question;
    } finally {
      if (!asked) verdicts = new Map();
      policy = latest;
      draw();
    }
  }

  /** @param {Policy} latest */
  async function check(latest) {
    const named = new Map([...blocked].map(([name, { attempt }]) => [name, attempt]));
    for (const rule of rulesOf(latest)) {
      const attempt = attemptUnder(rule);
      if (attempt) named.set(nameOf(rule), attempt);
    }
    const attempts = [...named.values()];
    /** @type {{decisions: Verdict[], unchecked_rules: string[]}} */
    const reply = await call("POST", url`/sandboxes/${id}/network-policy:check`, { attempts });
    verdicts = new Map([...named.keys()].map((name, at) => [name, reply.decisions[at]]));
    unchecked = reply.unchecked_rules;
  }

  /** Oldest first. @param {NetworkEntry[]} entries */
  function take(entries) {
    const known = blocked.size;
    for (const entry of entries) {
      const to = ruleFor(entry);
      if (!to) continue;
      const name = describe(to);
      const refusal = entry.action === "deny" ? entry.rule : "";
      if (refusal === "default" && !blocked.has(name) && blocked.size < MOST_BLOCKED)
        blocked.set(name, { to, attempt: attemptIn(entry), refusal });
      const host = blocked.get(name);
      // A lookup says nothing of the request, or of where the name leads.
      if (!host || entry.protocol === "dns" || entry.count === 0) continue;
      host.refusal = refusal;
      if (refusal) host.attempt = attemptIn(entry);
    }
    if (blocked.size > known) dispatchEvent(new Event("acted"));
  }

  const [blockedList, ruleList] = [h("ul", "rules"), h("ul", "rules")];
  const [blockedNote, policyNote] = [h("p", "padded muted"), h("p", "padded muted")];
  const add = ui.iconButton("plus", "Allow a host", askToAllow);
  const element = h(
    "div",
    "view",
    ui.card("Blocked hosts", [], h("div", "blocked", blockedList, blockedNote)),
    may("member") && ui.card("Policy", [add], ruleList, policyNote),
  );
  if (may("member")) poll(view, refresh);
  return { element, take, draw };
}
