// One session's stream, played on a terminal.

const MOST_UNDRAWN = 4 * 2 ** 20;
const INPUT_PIECE = 32 * 1024;

export class Shell {
  /** @type {WebSocket | undefined} */
  #socket;
  #last = 0;
  #undrawn = 0;
  #closed = false;

  /**
   * @param {import("xterm").Terminal} terminal @param {Session} session
   * @param {(status: string) => void} report
   */
  constructor(terminal, session, report) {
    this.terminal = terminal;
    this.session = session;
    this.report = report;
  }

  attach() {
    const { url: path, token } = this.session.attach;
    const query = this.#last ? `?last_event_id=${this.#last}` : "";
    const socket = new WebSocket(location.origin.replace("http", "ws") + path + query);
    this.#socket = socket;
    socket.onopen = () => this.#send({ type: "attach", token });
    socket.onmessage = ({ data }) => this.#take(JSON.parse(data));
    socket.onclose = () => this.report("Disconnected");
  }

  detach() {
    if (this.#socket) this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket?.close();
    this.#socket = undefined;
  }

  close() {
    this.detach();
    this.#closed = true;
  }

  /** @param {Uint8Array} data */
  type(data) {
    for (let at = 0; at < data.length; at += INPUT_PIECE) {
      const piece = String.fromCharCode(...data.subarray(at, at + INPUT_PIECE));
      this.#send({ type: "input", data_base64: btoa(piece) });
    }
  }

  resize() {
    this.#send({ type: "resize", cols: this.terminal.cols, rows: this.terminal.rows });
  }

  /** @param {object} frame */
  #send(frame) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(frame));
  }

  /** @param {Frame} frame */
  #take(frame) {
    if (frame.type === "stdout") {
      this.#last = frame.seq;
      this.#draw(Uint8Array.from(atob(frame.data_base64), (each) => each.charCodeAt(0)));
    } else if (frame.type === "attached") {
      this.report("Connected");
      this.resize();
    } else if (frame.type === "resync_required") {
      this.terminal.write("\r\n[some output was dropped]\r\n");
    } else if (frame.type === "process_exited") {
      this.report(`Exited with ${frame.exit_code}`);
    } else if (frame.type === "error") {
      this.report(frame.message); // If it is about one input, the stream goes on.
    } else if (frame.type === "closed") {
      this.close();
    }
  }

  /** A WebSocket cannot slow its sender, so it is left until the terminal has caught up. */
  #draw(/** @type {Uint8Array} */ data) {
    this.#undrawn += data.length;
    if (this.#undrawn > MOST_UNDRAWN) this.detach();
    this.terminal.write(data, () => {
      this.#undrawn -= data.length;
      if (this.#undrawn === 0 && !this.#socket && !this.#closed) this.attach();
    });
  }
}
