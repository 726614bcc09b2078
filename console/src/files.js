// A sandbox's files. The browser never gets one as a document: it is text, pixels or a download.
import { call, request, url } from "./api.js";
import { fill, h } from "./dom.js";
import { bytes } from "./format.js";
import { icon } from "./icons.js";
import * as ui from "./widgets.js";

const MOST_ROWS = 1000;
const MOST_TEXT = 256 * 1024;
const MOST_PICTURE = 16 * 2 ** 20;
const MOST_DOWNLOAD = 512 * 2 ** 20;
// Not SVG, which can hold a script.
const PICTURE = /\.(png|jpe?g|gif|webp)$/i;

/** @param {FileEntry} entry */
const isFolder = (entry) => entry.file_type === "directory";

/** @param {View} view @param {Sandbox} sandbox */
export function showFiles({ root, signal }, { id }) {
  let folder = "";
  let latest = 0; // Of the requests to list or to view, only the last is shown.
  const asRoot = ui.input({ type: "checkbox" });
  const user = () => (asRoot.checked ? "root" : null);
  /** @param {string} verb @param {object} body */
  const files = (verb, body) =>
    call("POST", url`/sandboxes/${id}/files:${verb}`, { ...body, user: user() });
  /** @param {string} path */
  const contentOf = (path) =>
    url`/sandboxes/${id}/files?path=${path}` + (asRoot.checked ? "&user=root" : "");
  /** @param {string} name */
  const pathOf = (name) => `${folder === "/" ? "" : folder}/${name}`;

  /** The guest says how large a file is, so it is the range that bounds this. */
  async function read(/** @type {FileEntry} */ entry, /** @type {number} */ most) {
    if (entry.size_bytes === 0) {
      // It is empty, or like those in /proc.
      const json = { path: entry.path, length: MOST_TEXT, user: user() };
      return (await request("POST", url`/sandboxes/${id}/files:read`, { json, signal })).blob();
    }
    const headers = { Range: `bytes=0-${most - 1}` };
    return (await request("GET", contentOf(entry.path), { headers, signal })).blob();
  }

  /** @param {string} path */
  async function browse(path) {
    const mine = ++latest;
    /** @type {[{entry: FileEntry}, {entries: FileEntry[], truncated: boolean}]} */
    const [{ entry }, { entries, truncated }] = await Promise.all([
      files("stat", { path }),
      files("list", { path }),
    ]);
    if (mine !== latest) return;
    folder = entry.path.replace(/(.)\/$/, "$1");
    entries.sort((a, b) => +isFolder(b) - +isFolder(a) || a.name.localeCompare(b.name));
    rows.show(entries.slice(0, MOST_ROWS));
    more.hidden = !truncated && entries.length <= MOST_ROWS;
    const parts = folder.split("/").filter(Boolean);
    const steps = parts.map((part, at) =>
      ui.button(part, () => browse(`/${parts.slice(0, at + 1).join("/")}`), { kind: "quiet" }),
    );
    const focused = trail.contains(document.activeElement);
    fill(trail, ui.button("/", () => browse("/"), { kind: "quiet" }), ...steps);
    if (focused) (steps.at(-1) ?? trail.querySelector("button"))?.focus();
  }

  /** @param {FileEntry} entry */
  async function open(entry) {
    if (isFolder(entry)) return browse(entry.path);
    if (entry.file_type === "symlink") {
      const linksToFolder = await files("list", { path: entry.path }).then(Boolean, () => false);
      if (linksToFolder) return browse(entry.path);
    }
    const mine = ++latest;
    const drawable = PICTURE.test(entry.name) && entry.size_bytes <= MOST_PICTURE;
    const blob = await read(entry, drawable ? MOST_PICTURE : MOST_TEXT);
    const content = drawable ? picture(blob, entry.name) : h("pre", {}, await blob.text());
    if (mine !== latest) return;
    const cut = !drawable && blob.size === MOST_TEXT && `The first ${bytes(MOST_TEXT)}`;
    const save = ui.button("Download", () => download(entry), { icon: "down" });
    const scroller = h("div", { className: "content", tabIndex: 0 }, content);
    fill(viewer, ui.card(entry.name, [h("small", {}, cut), save], scroller));
  }

  /** @param {FileEntry} entry */
  async function download(entry) {
    const blob = entry.size_bytes > MOST_DOWNLOAD ? null : await read(entry, MOST_DOWNLOAD + 1);
    if (!blob || blob.size > MOST_DOWNLOAD)
      throw new Error(`${entry.name} is over ${bytes(MOST_DOWNLOAD)}. Fetch it with space cp.`);
    const href = URL.createObjectURL(blob);
    h("a", { href, download: entry.name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  function askToUpload() {
    const chosen = ui.input({ type: "file", multiple: true, required: true });
    async function submit() {
      for (const body of chosen.files ?? [])
        await request("PUT", contentOf(pathOf(body.name)), { body, signal });
      await browse(folder);
    }
    const field = ui.field("Files", chosen, "They replace files of the same names.");
    ui.ask({ title: `Upload to ${folder}`, verb: "Upload", submit }, field);
  }

  function askForFolder() {
    const name = ui.input({ required: true });
    const submit = () => files("mkdir", { path: pathOf(name.value) }).then(() => browse(folder));
    ui.ask({ title: "New folder", verb: "Create", submit }, ui.field("Name", name));
  }

  /** @param {FileEntry} entry */
  function askToRemove(entry) {
    const warning = isFolder(entry) ? `${entry.path} goes, with all in it.` : `${entry.path} goes.`;
    ui.askToDelete(`Delete ${entry.name}?`, warning, async () => {
      await files("remove", { path: entry.path, recursive: true });
      await browse(folder);
    });
  }

  /** @param {FileEntry} entry */
  function cells(entry) {
    const name = ui.button("", () => open(entry), { kind: `entry ${entry.file_type}` });
    const target = entry.symlink_target && h("small", {}, `→ ${entry.symlink_target}`);
    fill(name, icon(isFolder(entry) ? "folder" : "file"), h("span", {}, entry.name), target);
    return [
      name,
      entry.file_type === "file" && bytes(entry.size_bytes),
      ui.ago(entry.modified_at),
      ui.iconButton("trash", `Delete ${entry.name}`, () => askToRemove(entry)),
    ];
  }

  const rows = ui.table(["Name", "Size", "Modified", ""], cells, ui.empty("An empty folder", ""));
  const trail = h("nav", { className: "trail", ariaLabel: "Path" });
  const more = h("p", { className: "padded muted", hidden: true }, "Not all entries are shown.");
  const nothing = ui.empty("No file is open", "Choose one to see its text or its picture.");
  const viewer = h("div", "viewer", h("div", "card", nothing));
  const actions = [
    ui.tick(asRoot, "As root"),
    ui.iconButton("rewind", "Refresh", () => browse(folder || "~/")),
    ui.iconButton("plus", "New folder", askForFolder),
    ui.iconButton("up", "Upload", askToUpload),
  ];
  root.append(h("div", "pair files", ui.card(trail, actions, rows.element, more), viewer));
  browse("~/").catch((error) => ui.notify(ui.messageOf(error), true));
}

/** @param {Blob} blob @param {string} alt */
function picture(blob, alt) {
  const src = URL.createObjectURL(blob);
  const release = () => URL.revokeObjectURL(src);
  return h("img", { src, alt, onload: release, onerror: release });
}
