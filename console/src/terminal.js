// A shell in xterm.js. It outlives the view, and this browser tab attaches to it again.
import { ApiError, call, url } from "./api.js";
import { h } from "./dom.js";
import { Shell } from "./shell.js";
import { button, card, messageOf } from "./widgets.js";

const SHELL = ["/bin/sh", "-c", "if command -v bash >/dev/null; then exec bash; fi; exec sh"];
const THEME = {
  background: "#0e1016",
  foreground: "#dcdfe8",
  cursor: "#a5a0ff",
  selectionBackground: "#3b3a78",
  black: "#2a2e3b",
  red: "#ff7b82",
  green: "#62d69a",
  yellow: "#edc36b",
  blue: "#7cacff",
  magenta: "#c79bff",
  cyan: "#5fd0dd",
  white: "#c9cdd8",
  brightBlack: "#7d8497",
  brightRed: "#ff9da2",
  brightGreen: "#86e5b3",
  brightYellow: "#f5d791",
  brightBlue: "#9dc1ff",
  brightMagenta: "#d8b8ff",
  brightCyan: "#8ae0ea",
  brightWhite: "#ffffff",
};

/**
 * This tab's shell, if it still runs.
 * @param {string} id @returns {Promise<Session | undefined>}
 */
async function findShell(id) {
  const known = sessionStorage.getItem(`shell ${id}`);
  if (!known) return;
  try {
    const { state } = await call("GET", url`/sandboxes/${id}/processes/${known}`);
    if (state === "running") return await call("GET", url`/sandboxes/${id}/sessions/${known}`);
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 404)) throw error;
  }
}

/** @param {View} view @param {Sandbox} sandbox */
export function showTerminal({ root, signal }, { id }) {
  const screen = h("div");
  const status = h("span", { role: "status" }, "Connecting");
  const report = (/** @type {string} */ text) => (status.textContent = text);
  const hint = h("small", {}, "Shift+Tab leaves the terminal");
  const actions = [hint, button("Reconnect", connect), button("New shell", replace)];
  root.append(card(status, actions, h("div", "screen", screen)));

  const terminal = new window.Terminal({
    theme: THEME,
    fontFamily: getComputedStyle(root).getPropertyValue("--mono"),
    fontSize: 13,
    lineHeight: 1.2,
    scrollback: 10_000,
    linkHandler: { activate() {} }, // A guest's link can say one thing and lead to another.
  });
  const fitter = new window.FitAddon.FitAddon();
  terminal.loadAddon(fitter);
  terminal.attachCustomKeyEventHandler((event) => !(event.shiftKey && event.key === "Tab"));
  terminal.open(screen);
  fitter.fit();
  const resizes = new ResizeObserver(() => fitter.fit());
  resizes.observe(screen);

  /** @type {Shell | undefined} */
  let shell;
  // Old output may hold questions to the terminal, which must not be answered a second time.
  let replaying = false;
  for (const name of ["keydown", "paste", "beforeinput"])
    screen.addEventListener(name, () => (replaying = false), { capture: true });
  terminal.onData((text) => replaying || shell?.type(new TextEncoder().encode(text)));
  terminal.onBinary((text) => shell?.type(Uint8Array.from(text, (each) => each.charCodeAt(0))));
  terminal.onResize(() => shell?.resize());

  async function connect() {
    const found = await findShell(id);
    const size = { cols: terminal.cols, rows: terminal.rows };
    const body = { command: SHELL, size, env: { TERM: "xterm-256color" }, tag: "console" };
    /** @type {Session} */
    const session = found ?? (await call("POST", url`/sandboxes/${id}/terminal-sessions`, body));
    sessionStorage.setItem(`shell ${id}`, session.id);
    if (signal.aborted) return;
    shell?.close();
    terminal.reset();
    report("Connecting");
    replaying = Boolean(found);
    shell = new Shell(terminal, session, report);
    shell.attach();
    terminal.focus();
  }

  async function replace() {
    const found = await findShell(id);
    if (found) await call("DELETE", url`/sandboxes/${id}/sessions/${found.id}`);
    sessionStorage.removeItem(`shell ${id}`);
    await connect();
  }

  signal.addEventListener("abort", () => {
    resizes.disconnect();
    shell?.close();
    terminal.dispose();
  });
  connect().catch((error) => report(messageOf(error)));
}
