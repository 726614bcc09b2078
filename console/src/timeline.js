// A sandbox's checkpoints and forks, newest first.
import { askToBranch, askToRewind } from "./actions.js";
import { call, list, may, url } from "./api.js";
import { h, sync } from "./dom.js";
import { bytes, clock, nameOf, shortId } from "./format.js";
import { icon } from "./icons.js";
import { poll } from "./live.js";
import { ago, askToDelete, badge, button, card, iconButton } from "./widgets.js";

/**
 * @param {string} kind @param {Icon} picture @param {Child[]} title
 * @param {Child[]} notes @param {Child[]} actions
 */
function moment(kind, picture, title, notes, ...actions) {
  const words = h("div", "named", h("div", "row", ...title), h("small", {}, ...notes));
  return h("li", kind, h("span", "node", icon(picture)), words, h("div", "row", ...actions));
}

/** @param {string} time */
const when = (time) => [ago(time), ` · ${clock(time)}`];

/** @param {string} id @param {string} name */
const linkTo = (id, name) => h("a", { href: url`#/sandboxes/${id}/timeline` }, name);

/** @param {View} view @param {Sandbox} sandbox */
export function showTimeline(view, sandbox) {
  const { id, forked_from: parent } = sandbox;

  /** @param {Snapshot} saved */
  function checkpoint(saved) {
    const { label } = saved;
    const remove = () =>
      askToDelete(`Delete ${label}?`, "The sandbox can no longer be rewound to it.", () =>
        call("DELETE", url`/sandboxes/${id}/snapshots/${saved.id}`),
      );
    const rewind = () => askToRewind(sandbox, saved);
    const actions = [
      button("Rewind", rewind, { icon: "rewind", name: `Rewind to ${label}` }),
      button("New sandbox", () => askToBranch(saved), { name: `New sandbox from ${label}` }),
      iconButton("trash", `Delete ${label}`, remove),
    ];
    const kind = saved.retention_tier === "rolling" ? "Rolling checkpoint" : "Checkpoint";
    const notes = [`${kind} · ${bytes(saved.size_bytes)} · `, ...when(saved.created_at)];
    const title = [h("strong", {}, label)];
    return moment("checkpoint", "flag", title, notes, ...(may("member") ? actions : []));
  }

  /** @param {Sandbox} child */
  function fork(child) {
    const title = [linkTo(child.id, nameOf(child)), badge(child.state)];
    return moment("fork", "fork", title, ["Fork · ", ...when(child.created_at)]);
  }

  /** @param {Snapshot | Sandbox | "now" | "start"} item */
  function draw(item) {
    if (item === "now")
      return moment("now", "play", [h("strong", {}, "Now")], ["A checkpoint lets you return here"]);
    if (item !== "start") return "label" in item ? checkpoint(item) : fork(item);
    const origin = h("strong", {}, parent ? "Forked from" : `Created from ${sandbox.template}`);
    const title = [origin, parent && linkTo(parent, shortId(parent))];
    return moment("start", "box", title, when(sandbox.created_at));
  }

  const moments = h("ol", "timeline");
  view.root.append(card("Checkpoints and forks", [], moments));
  poll(view, async () => {
    /** @type {[Snapshot[], Sandbox[]]} */
    const [saved, forks] = await Promise.all([
      list(url`/sandboxes/${id}/snapshots`),
      list(url`/sandboxes?forked_from=${id}`),
    ]);
    const items = [...saved, ...forks];
    items.sort((a, b) => Date.parse(b.created_at) - Date.parse(a.created_at));
    sync(moments, ["now", ...items, "start"], draw);
  });
  return (/** @type {Sandbox} */ newer) => void (sandbox = newer);
}
