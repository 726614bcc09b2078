// One sandbox: its state, its buttons and its tabs.
import {
  askToCheckpoint,
  askToFork,
  askToRemove,
  askToRestart,
  change,
  isDown,
} from "./actions.js";
import { call, hasStatus, may, url } from "./api.js";
import { fill, h, sync } from "./dom.js";
import { showFiles } from "./files.js";
import { nameOf } from "./format.js";
import { poll } from "./live.js";
import { showNetwork } from "./network.js";
import { showOverview } from "./overview.js";
import { questionBar } from "./questions.js";
import { recoveryNotice, undismissed } from "./recovery.js";
import { showTerminal } from "./terminal.js";
import { showTimeline } from "./timeline.js";
import { measure } from "./usage.js";
import { badge, button, empty, iconButton } from "./widgets.js";

/**
 * A tab may return a function, which gets the sandbox at each refresh. One that goes `inside` the
 * guest would wake it, so it waits until the user has. It then `stays` while the sandbox sleeps, or
 * else gives way to a notice. One that works `onDisk` can be opened on a stopped sandbox.
 * @type {{title: string, inside?: boolean, stays?: boolean, onDisk?: boolean,
 *   show(view: View, sandbox: Sandbox): ((sandbox: Sandbox) => void) | void}[]}
 */
const TABS = [
  { title: "Overview", show: showOverview },
  { title: "Terminal", show: showTerminal, inside: true, stays: true },
  { title: "Files", show: showFiles, inside: true, onDisk: true },
  { title: "Network", show: showNetwork },
  { title: "Timeline", show: showTimeline },
];

/** @param {Sandbox} sandbox */
function controls(sandbox) {
  const { state } = sandbox;
  const asleep = state === "paused" || state === "suspended";
  const settled = asleep || state === "running";
  const savable = settled || state === "stopped";
  /** @param {string} label @param {Icon} icon */
  const verb = (label, icon) => button(label, () => change(sandbox, label.toLowerCase()), { icon });
  return [
    asleep && verb("Wake", "play"),
    state === "stopped" && button("Start", () => change(sandbox, "wake"), { icon: "play" }),
    state === "running" && verb("Pause", "pause"),
    settled && state !== "suspended" && verb("Suspend", "moon"),
    savable && button("Checkpoint", () => askToCheckpoint(sandbox), { icon: "flag" }),
    savable && button("Fork", () => askToFork(sandbox), { icon: "fork" }),
    settled && iconButton("power", "Restart", () => askToRestart(sandbox)),
    iconButton("trash", "Delete sandbox", () => askToRemove(sandbox)),
  ];
}

/** @param {Sandbox} sandbox */
function top(sandbox) {
  document.title = `${nameOf(sandbox)} · space`;
  // One that runs has a reason only while something is wrong.
  const tone = sandbox.state === "running" ? "badge warn" : "muted";
  const reason = sandbox.state_reason && h("span", tone, sandbox.state_reason);
  const title = h("div", "row", h("h1", {}, nameOf(sandbox)), badge(sandbox.state), reason);
  const cause = sandbox.state === "failed" && h("p", "banner", sandbox.conditions[0]?.message);
  const words = h("div", {}, title, h("p", "muted mono", sandbox.id));
  const buttons = may("member") && h("div", "row", ...controls(sandbox));
  return h("header", "heading", words, buttons, cause, recoveryNotice(sandbox));
}

/** Returns the function that changes the tab. @param {View} view @param {string} id */
export function showSandbox(view, id, /** @type {string} */ wanted) {
  const tabs = TABS.filter(({ inside }) => !inside || may("member"));
  const links = tabs.map(({ title }) =>
    h("a", { href: url`#/sandboxes/${id}/${title.toLowerCase()}` }, title),
  );
  const [head, body] = [h("div"), h("div", "tab")];
  /** @type {Sandbox | undefined} */
  let sandbox;
  /** @type {{key: string, end: AbortController, update?: ((sandbox: Sandbox) => void) | void}} */
  let shown = { key: "", end: new AbortController() };
  let diskWanted = false;

  function openDisk() {
    diskWanted = true;
    draw();
  }

  function draw() {
    if (!sandbox || view.signal.aborted) return;
    const tab = tabs.find(({ title }) => title.toLowerCase() === wanted) ?? tabs[0];
    links.forEach((link, at) => (link.ariaCurrent = tabs[at] === tab ? "page" : null));
    sync(head, [undismissed(sandbox)], top);
    const live = tab.inside ? `${tab.title} ${sandbox.epoch}` : tab.title;
    const stays = tab.stays && !isDown(sandbox) && shown.key === live;
    const readable = tab.onDisk && sandbox.state === "stopped";
    const waits = tab.inside && sandbox.state !== "running" && !stays && !(readable && diskWanted);
    const key = waits ? `${tab.title} ${sandbox.state}` : live;
    if (key !== shown.key) {
      shown.end.abort();
      shown = { key, end: new AbortController() };
      const root = h("div", "view");
      fill(body, root);
      if (waits) {
        const offer = readable && h("p", {}, button("Open its disk", openDisk));
        const advice = readable ? "Its files are kept." : "This tab works while it runs.";
        root.append(h("div", "card", empty(`This sandbox is ${sandbox.state}`, advice, offer)));
      } else {
        shown.update = tab.show({ root, signal: shown.end.signal }, sandbox);
      }
    }
    shown.update?.(sandbox);
  }

  view.signal.addEventListener("abort", () => shown.end.abort());
  view.root.append(head, h("nav", { className: "tabs", ariaLabel: "Sandbox" }, ...links), body);
  view.root.append(questionBar(view, id));
  poll(view, async () => {
    sandbox = await call("GET", url`/sandboxes/${id}`).catch((error) => {
      if (!hasStatus(error, 404)) throw error;
    });
    if (!sandbox) {
      shown.end.abort();
      const back = h("a", { href: "#/sandboxes" }, "All sandboxes");
      fill(view.root, empty("There is no such sandbox", "It may have been deleted.", back));
      return true;
    }
    draw();
    await measure(sandbox);
    draw();
  });
  return (/** @type {string} */ tab) => {
    wanted = tab;
    draw();
  };
}
