// What a sandbox is waiting to be allowed. The guest decides when a question appears, so the bar
// moves nothing on the page, and a click on it only opens a form about one fixed question.
import { call, may, url } from "./api.js";
import { h, sync } from "./dom.js";
import { poll } from "./live.js";
import * as ui from "./widgets.js";

/** @type {Record<string, string>} */
const ANSWERS = { "Allow once": "once", "Allow for this sandbox": "allow", Refuse: "deny" };

/** @param {string} sandbox @param {Question} question */
function review(sandbox, { id, host, port, protocol, method, path }) {
  const choice = ui.select(Object.keys(ANSWERS));
  const submit = () =>
    call("POST", url`/sandboxes/${sandbox}/network-questions/${id}:answer`, {
      answer: ANSWERS[choice.value],
    });
  const hint = "Allowing it for this sandbox adds a rule for the whole host.";
  ui.ask(
    { title: "Let the sandbox reach this host?", verb: "Answer", submit },
    h("strong", "mono asked", `${host}:${port}`),
    h("p", "mono muted asked", [protocol, method, path].filter(Boolean).join(" ")),
    ui.field("Your answer", choice, hint),
  );
}

/** @param {View} view @param {string} sandbox */
export function questionBar(view, sandbox) {
  const bar = h("ul", { className: "questions rules card", ariaLabel: "Questions", hidden: true });
  bar.ariaLive = "polite";

  /** @param {Question} question */
  function row(question) {
    const place = `${question.host}:${question.port}`;
    const words = h("span", {}, "Waiting to reach ", h("span", "mono", place));
    const look = { kind: "primary", name: `Review ${place}` };
    const button = ui.button("Review", () => review(sandbox, question), look);
    return h("li", {}, words, may("member") && button);
  }

  poll(view, async () => {
    /** @type {Question[]} */
    let open = [];
    try {
      open = (await call("GET", url`/sandboxes/${sandbox}/network-questions`)).data;
    } catch {
      // The page's own refresh reports a server or a sandbox that has gone.
    }
    const shown = open.map(({ id, host, port, protocol, method, path }) => {
      return { id, host, port, protocol, method, path };
    });
    sync(bar, shown, row);
    bar.hidden = open.length === 0;
    return !bar.isConnected;
  });
  return bar;
}
