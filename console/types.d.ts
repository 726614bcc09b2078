// What the console reads of the API's replies. src/api/native/openapi.json has all of them.

type Role = "viewer" | "member" | "admin" | "operator";
type Resources = { vcpu: number; memory_mib: number; disk_mib: number };
type Page<T> = { data: T[]; next_cursor: string | null };
type ApiKey = { name: string; role: Role; created_at: string; expires_at: string | null };
type Caller = { org: { name: string }; key: ApiKey };
type Secret = {
  kind: string;
  query?: string[];
  paths?: string[];
  fields?: string[];
  name: string;
  hosts: string[];
  headers: string[];
  source: { name: string; path: string } | null;
  updated_at: string;
};

type Host = {
  version: string;
  runtime: string;
  accelerator: "kvm" | "tcg";
  pool: { ready: number };
  capacity: { sandboxes: number; memory_mib: number };
  used: { sandboxes: number; memory_mib: number };
};

type Recovery = { reason: string; message: string; time: string; files_lost: boolean };

type Sandbox = {
  id: string;
  name: string | null;
  state: string;
  state_reason: string;
  recovery: Recovery | null;
  conditions: { message: string }[];
  template: string;
  runtime: string;
  accelerator: "kvm" | "tcg";
  resources: Resources;
  metadata: Record<string, string | number | boolean>;
  secrets: { name: string }[];
  idle_timeout: string;
  idle_action: string;
  epoch: number;
  forked_from: string | null;
  created_at: string;
};

type Stats = {
  cpu_usage_usec: number;
  memory_current: number;
  memory_max: number;
  disk_current: number;
  disk_max: number;
  pids_current: number;
  network_tx_bytes: number;
  network_rx_bytes: number;
  tcp_denied_connections: number;
};

type Operation = {
  state: string;
  target_id: string;
  terminal_error: string | null;
  result: { results?: { error: string | null }[] } | null;
};

type Snapshot = {
  id: string;
  label: string;
  retention_tier: "manual" | "rolling";
  size_bytes: number;
  created_at: string;
};

type Session = { id: string; state: string; attach: { url: string; token: string } | null };
type Exposure = { port: number; visibility: string; browser_url: string };

type FileEntry = {
  path: string;
  name: string;
  file_type: string;
  size_bytes: number;
  modified_at: string;
  symlink_target: string | null;
};

type Destination = {
  domain?: string;
  wildcard_domain?: string;
  ip?: string;
  cidr?: string;
  ports?: number[];
  methods?: string[];
  path_prefix?: string;
};
type Egress = { default_action: string; allow: Destination[]; deny: Destination[] };
type Policy = { egress: Egress; profiles: string[] };
type Attempt = {
  host: string;
  protocol: string;
  port?: number | null;
  method?: string | null;
  path?: string | null;
};
type Verdict = { action: "allow" | "deny" | "ask"; rule: string };
type Question = {
  id: string;
  protocol: string;
  host: string;
  port: number;
  method: string | null;
  path: string | null;
};

type NetworkEntry = {
  id: number;
  time: string;
  protocol: string;
  host: string;
  port: number | null;
  method: string | null;
  path: string | null;
  status: number | null;
  action: "allow" | "deny";
  rule: string;
  secrets: string[];
  note: string | null;
  bytes_sent: number;
  bytes_received: number;
  error: string | null;
  count: number;
};

type TemplateTag = {
  tag: string;
  kind: string;
  description: string;
  resources: Resources;
  artifact_size_bytes: number | null;
  build_id: string | null;
  pool: { size: number; ready: number };
};
type Template = { name: string; description: string; builtin: boolean; variants: TemplateTag[] };

type Build = {
  id: string;
  name: string;
  state: string;
  step: string | null;
  error: string | null;
  created_at: string;
  completed_at: string | null;
};

type Frame =
  | { type: "stdout"; seq: number; data_base64: string }
  | { type: "process_exited"; exit_code: number }
  | { type: "network"; entry: NetworkEntry }
  | { type: "log"; entry: { id: number; text: string } }
  | { type: "input_accepted"; seq: number }
  | { type: "error"; code: string; message: string }
  | { type: "attached" | "resync_required" | "closed" };

/** What a view is given. All that it starts must end with `signal`. */
type View = { root: HTMLElement; signal: AbortSignal };
/** Leads to a page of the console. */
type Go = (place: string) => void;
type Icon = import("./src/icons.js").Icon;
type Child = Node | string | null | undefined | false;

interface Window {
  Terminal: typeof import("xterm").Terminal;
  FitAddon: typeof import("xterm-addon-fit");
}
