// The native API. The key is in this tab's sessionStorage and is sent as a header. There is no
// cookie, so no page of another origin, such as a preview, has anything to borrow.

const ROLES = ["viewer", "member", "admin", "operator"];
const PATIENCE_MS = 330_000; // The server takes up to five minutes to wake a sandbox.
const MOST_PAGES = 10;

export const session = { key: "", caller: /** @type {Caller | null} */ (null) };

/** The server decides. This only hides what it would refuse. @param {Role} role */
export const may = (role) => ROLES.indexOf(session.caller?.key.role ?? "") >= ROLES.indexOf(role);

class ApiError extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Nothing came back, so a change may or may not have been made. */
const unanswered = () => new ApiError(0, "The server is not answering.");

/** @param {number} status @param {{message?: string} | null} body Null if it was not JSON. */
function refusal(status, body) {
  if (status === 401 && session.caller) dispatchEvent(new Event("refused"));
  return new ApiError(status, body?.message ?? `HTTP status ${status}`);
}

/** @param {unknown} error @param {number[]} statuses */
export const hasStatus = (error, ...statuses) =>
  error instanceof ApiError && statuses.includes(error.status);

/**
 * A tag for templates, which escapes each value as one part of a URL.
 * @param {TemplateStringsArray} texts @param {(string | number)[]} values
 */
export const url = (texts, ...values) => String.raw(texts, ...values.map(encodeURIComponent));

/**
 * @param {string} method @param {string} path
 * @param {{json?: object, headers?: Record<string, string>, signal?: AbortSignal}} how
 */
export async function request(method, path, { json, headers, signal } = {}) {
  const response = await fetch(`/v1${path}`, {
    method,
    headers: {
      Authorization: `Bearer ${session.key}`,
      ...(json && { "Content-Type": "application/json" }),
      ...headers,
    },
    body: json && JSON.stringify(json),
    cache: "no-store",
    credentials: "omit",
    signal: signal ?? AbortSignal.timeout(PATIENCE_MS),
  }).catch((error) => {
    throw error.name === "AbortError" ? error : unanswered();
  });
  if (response.ok || response.status === 304) return response;
  throw refusal(response.status, await response.json().catch(() => null));
}

/**
 * A PUT that tells its progress, which fetch cannot. `signal` stops it only until its last byte has
 * left, as the server then stores it in any case.
 * @param {string} path @param {Blob} body @param {AbortSignal} signal
 * @param {(bytes: number) => void} progress
 */
export function sendFile(path, body, signal, progress) {
  return new Promise((resolve, reject) => {
    const sending = new XMLHttpRequest();
    const abort = () => sending.abort();
    signal.addEventListener("abort", abort);
    sending.upload.onprogress = ({ loaded }) => progress(loaded);
    sending.upload.onload = () => signal.removeEventListener("abort", abort);
    sending.onloadend = () => {
      const { status, response } = sending;
      if (status === 200) resolve(null);
      else reject(status ? refusal(status, response) : unanswered());
    };
    sending.open("PUT", `/v1${path}`);
    sending.setRequestHeader("Authorization", `Bearer ${session.key}`);
    sending.responseType = "json";
    progress(0);
    sending.send(body);
  });
}

/**
 * Makes a function that reads `path` as it is now. Reading what has not changed is not audited.
 * @param {string} path @returns {() => Promise<any>}
 */
export function watch(path) {
  let known = { tag: "", body: null };
  return async () => {
    const headers = known.tag ? { "If-None-Match": known.tag } : undefined;
    const response = await request("GET", path, { headers });
    if (response.status !== 304) known = { tag: tagOf(response), body: await response.json() };
    return known.body;
  };
}

/** @param {Response} response */
export const tagOf = (response) => response.headers.get("ETag") ?? "";

/** @param {string} method @param {string} path @param {object} [json] @returns {Promise<any>} */
export const call = async (method, path, json) => (await request(method, path, { json })).json();

/**
 * The first 10,000 items of a listing. If more follow the first page, `begun` gets that page.
 * @param {string} path @param {(items: any[]) => void} [begun] @returns {Promise<any[]>}
 */
export async function list(path, begun) {
  const items = [];
  let cursor = "";
  for (let count = 0; count < MOST_PAGES; ++count) {
    /** @type {Page<unknown>} */
    const page = await call("GET", `${path}${path.includes("?") ? "&" : "?"}limit=1000${cursor}`);
    items.push(...page.data);
    if (!page.next_cursor) break;
    if (count === 0) begun?.(page.data);
    cursor = url`&cursor=${page.next_cursor}`;
  }
  return items;
}

/**
 * Calls a lifecycle route, waits until its operation has succeeded, and returns the sandbox's id.
 * @param {string} method @param {string} path @param {object} [json]
 */
export async function operate(method, path, json) {
  const { operation_id } = await call(method, path, json);
  const headers = { Prefer: "wait=300" };
  const response = await request("GET", url`/operations/${operation_id}`, { headers });
  /** @type {Operation} */
  const { state, target_id, terminal_error, result } = await response.json();
  if (state === "running") throw new Error("It has taken five minutes, and is still going on.");
  if (state !== "succeeded") throw new Error(terminal_error ?? `The operation was ${state}.`);
  const failure = result?.results?.find((child) => child.error);
  if (failure) throw new Error(`Not every fork started: ${failure.error}`);
  return target_id;
}

/**
 * Reads server-sent events until the stream ends. EventSource could not send the key.
 * @param {string} path @param {AbortSignal} signal @param {(frames: Frame[]) => void} take
 */
export async function readEvents(path, signal, take) {
  const { body } = await request("GET", path, { headers: { Accept: "text/event-stream" }, signal });
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; (piece = await reader?.read()) && !piece.done; ) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop() ?? "";
    const data = lines.filter((line) => line.startsWith("data:"));
    take(data.map((line) => JSON.parse(line.slice("data:".length))));
  }
}
