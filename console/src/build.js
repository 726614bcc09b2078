// One build, and its log as it grows.
import { call, may, url } from "./api.js";
import { h, sync } from "./dom.js";
import { follow, poll } from "./live.js";
import { badge, button, card } from "./widgets.js";

const MOST_LINES = 5000;

/** @param {Build} build */
function top({ id, name, state, error, completed_at }) {
  document.title = `${name} · space`;
  const title = h("div", "row", h("h1", {}, name), badge(state));
  const cancel = button("Cancel build", () => call("POST", url`/builds/${id}/cancel`, {}));
  const words = h("div", {}, title, h("p", "muted mono", id));
  const cause = error && h("p", "banner", error);
  return h("header", "heading", words, !completed_at && may("member") && cancel, cause);
}

/** @param {View} view @param {string} id */
export function showBuild(view, id) {
  const head = h("div");
  view.root.append(head);
  poll(view, async () => {
    /** @type {Build} */
    const build = await call("GET", url`/builds/${id}`);
    sync(head, [build], top);
    return build.completed_at !== null;
  });
  if (!may("member")) return;

  const log = h("pre", { className: "log", role: "log", tabIndex: 0, ariaLabel: "Build log" });
  const cut = h("small", { hidden: true }, `The last ${MOST_LINES} lines`);
  view.root.append(card("Log", [cut], log));
  follow(view, url`/builds/${id}/logs`, (frames) => {
    const atEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
    for (const frame of frames)
      if (frame.type === "log") log.append(h("div", {}, frame.entry.text));
    for (const old of [...log.children].slice(0, -MOST_LINES)) {
      old.remove();
      cut.hidden = false;
    }
    if (atEnd) log.scrollTop = log.scrollHeight;
  });
}
