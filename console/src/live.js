// Keeps views up to date. A hidden tab asks for nothing, and holds no connection.
import { readEvents } from "./api.js";
import { h } from "./dom.js";
import { messageOf } from "./widgets.js";

export const PERIOD_MS = 2000;

/**
 * Ends with `signal`, or when `name` is dispatched at `target`.
 * @param {EventTarget} target @param {string} name @param {AbortSignal} signal
 */
function until(target, name, signal) {
  const done = new AbortController();
  const end = () => done.abort();
  target.addEventListener(name, end, { signal: done.signal });
  signal.addEventListener("abort", end, { signal: done.signal });
  return done;
}

/** @param {AbortSignal} signal @param {number} [milliseconds] */
function wait(signal, milliseconds) {
  return new Promise((resolve) => {
    if (signal.aborted) resolve(null);
    signal.addEventListener("abort", resolve);
    if (milliseconds) setTimeout(resolve, milliseconds);
  });
}

/**
 * Runs `refresh` now, then after each period and each of the user's actions, until it returns
 * true. The view shows its failure until it succeeds, or says that it has recovered.
 * @param {View} view @param {(recovered: () => void) => Promise<boolean | void>} refresh
 */
export async function poll({ root, signal }, refresh) {
  const trouble = h("p", { className: "banner", role: "alert" });
  while (!signal.aborted) {
    if (document.hidden) {
      await wait(until(document, "visibilitychange", signal).signal);
      continue;
    }
    const acted = until(window, "acted", signal);
    try {
      const finished = await refresh(() => trouble.remove());
      trouble.remove();
      if (finished) return;
    } catch (error) {
      if (signal.aborted) return;
      trouble.textContent = messageOf(error);
      if (!trouble.isConnected) root.prepend(trouble);
    }
    await wait(acted.signal, PERIOD_MS);
    acted.abort();
  }
}

/**
 * Follows a log to its end, and resumes it after the last entry whenever it is cut.
 * @param {View} view @param {string} path @param {(frames: Frame[]) => void} take
 */
export function follow(view, path, take) {
  let last = 0;
  poll(view, async (recovered) => {
    const shown = until(document, "visibilitychange", view.signal).signal;
    let ended = false;
    await readEvents(last ? `${path}?last_event_id=${last}` : path, shown, (frames) => {
      recovered();
      take(frames);
      for (const frame of frames) {
        if ("entry" in frame) last = frame.entry.id;
        if (frame.type === "error") throw new Error(frame.message);
        ended = frame.type === "closed";
      }
    }).catch((error) => {
      if (!shown.aborted) throw error;
    });
    return ended;
  });
}
