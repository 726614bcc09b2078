// Signs in, draws the frame, and shows the view that the URL's fragment names.
import { may, session } from "./api.js";
import { showBuild } from "./build.js";
import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { showKeys } from "./keys.js";
import { showSandbox } from "./sandbox.js";
import { showSandboxes } from "./sandboxes.js";
import { showSecrets } from "./secrets.js";
import { hasLink, logo, signIn, signOut } from "./sign_in.js";
import { showTemplates } from "./templates.js";
import { ask, button, iconButton } from "./widgets.js";

/** @type {{title: string, icon: Icon, role: Role, show(view: View): void}[]} */
const SECTIONS = [
  { title: "Sandboxes", icon: "box", role: "viewer", show: showSandboxes },
  { title: "Templates", icon: "layers", role: "viewer", show: showTemplates },
  { title: "Secrets", icon: "lock", role: "viewer", show: showSecrets },
  { title: "Keys", icon: "key", role: "admin", show: showKeys },
];
const SHORTCUTS = [
  ["Tab, Enter", "Reach and use any control"],
  ["/", "Filter the list"],
  ["Shift+Tab", "Leave the terminal"],
  ["Esc", "Close a dialog"],
  ["?", "Show this list"],
];

/** @param {string | null} theme The system's if null. */
function setTheme(theme) {
  document.documentElement.style.colorScheme = theme ?? "";
  if (theme) localStorage.setItem("theme", theme);
  else localStorage.removeItem("theme");
}

function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  setTheme(localStorage.getItem("theme") === other ? null : other);
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const typing = event.target instanceof Element && event.target.closest("input, textarea, dialog");
  if (typing || event.ctrlKey || event.metaKey || !"/?".includes(event.key)) return;
  event.preventDefault();
  if (event.key === "/") return main.querySelector("input")?.focus();
  const rows = SHORTCUTS.flatMap(([keys, use]) => [h("dt", {}, keys), h("dd", {}, use)]);
  ask({ title: "Keyboard", verb: "Close" }, h("dl", {}, ...rows));
}

function route() {
  if (hasLink()) return location.reload();
  // A part is an id or a word. Nothing else in a link may reach a request's path.
  const parts = location.hash.split("/").filter((part) => /^[\w-]+$/.test(part));
  const [name, id, tab = "overview"] = parts;
  const section = sections.find(({ title }) => title.toLowerCase() === name) ?? sections[0];
  links.forEach((link, at) => (link.ariaCurrent = sections[at] === section ? "page" : null));
  if (shown.id && shown.id === id && shown.showTab) return shown.showTab(tab);

  shown.end.abort();
  shown = { end: new AbortController(), id };
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  const view = { root: h("div", "view"), signal: shown.end.signal };
  fill(main, view.root);
  main.focus();
  if (name === "sandboxes" && id) shown.showTab = showSandbox(view, id, tab);
  else if (name === "templates" && id) showBuild(view, id);
  else section.show(view);
}

setTheme(localStorage.getItem("theme"));
const app = /** @type {HTMLElement} */ (document.getElementById("app"));
const { org, key } = (session.caller = await signIn(app));

const main = h("main", { tabIndex: -1 });
const sections = SECTIONS.filter(({ role }) => may(role));
const links = sections.map(({ title, icon: picture }) =>
  h("a", { href: `#/${title.toLowerCase()}` }, icon(picture), title),
);
/** @type {{end: AbortController, id?: string, showTab?: (tab: string) => void}} */
let shown = { end: new AbortController() };

const who = h("div", "who", h("strong", {}, org.name), h("small", { title: key.name }, key.role));
const account = h("footer", {}, who, iconButton("theme", "Switch theme", switchTheme));
account.append(iconButton("leave", "Sign out", signOut));
fill(
  app,
  button("Skip to content", () => main.focus(), { kind: "skip" }),
  h("aside", {}, logo(), h("nav", { ariaLabel: "Sections" }, ...links), account),
  main,
);
addEventListener("hashchange", route);
addEventListener("keydown", onKey);
addEventListener("refused", () => location.reload());
route();
