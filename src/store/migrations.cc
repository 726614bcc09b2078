#include "store/migrations.h"

#include "db/table.h"

namespace space::store {
namespace {

// A released migration never changes: add another. Times are microseconds since 1970.
constexpr Migration kFirst = R"sql(
CREATE TABLE orgs (
  id TEXT PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  created_at BIGINT NOT NULL);

CREATE TABLE api_keys (
  org_id TEXT NOT NULL REFERENCES orgs (id),
  name TEXT NOT NULL,
  sha256 TEXT NOT NULL UNIQUE,
  created_at BIGINT NOT NULL,
  PRIMARY KEY (org_id, name));

CREATE TABLE sandboxes (
  id TEXT PRIMARY KEY,
  org_id TEXT NOT NULL REFERENCES orgs (id),
  name TEXT NOT NULL,
  template TEXT NOT NULL,
  template_digest TEXT NOT NULL,
  vcpu BIGINT NOT NULL,
  memory_mib BIGINT NOT NULL,
  disk_mib BIGINT NOT NULL,
  env TEXT NOT NULL,
  metadata TEXT NOT NULL,
  idle_timeout_ms BIGINT NOT NULL,
  idle_action TEXT NOT NULL,
  runtime TEXT NOT NULL,
  accelerator TEXT NOT NULL,
  state TEXT NOT NULL,
  vm_id TEXT NOT NULL,
  failure TEXT NOT NULL,
  created_at BIGINT NOT NULL,
  updated_at BIGINT NOT NULL,
  network_policy TEXT NOT NULL,
  placeholders TEXT NOT NULL,
  rolling_interval_ms BIGINT NOT NULL,
  rolling_retention_ms BIGINT NOT NULL,
  base TEXT NOT NULL,
  machine TEXT NOT NULL,
  manifest TEXT NOT NULL,
  saved_at BIGINT,
  epoch BIGINT NOT NULL,
  forked_from TEXT NOT NULL,
  recovery TEXT NOT NULL);
CREATE INDEX sandboxes_by_org ON sandboxes (org_id, id);

CREATE TABLE sandbox_labels (
  sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
  org_id TEXT NOT NULL REFERENCES orgs (id),
  name TEXT NOT NULL,
  value TEXT NOT NULL,
  PRIMARY KEY (sandbox_id, name));

CREATE TABLE operations (
  id TEXT PRIMARY KEY,
  org_id TEXT NOT NULL REFERENCES orgs (id),
  sandbox_id TEXT NOT NULL,
  kind TEXT NOT NULL,
  state TEXT NOT NULL,
  error TEXT NOT NULL,
  created_at BIGINT NOT NULL,
  completed_at BIGINT,
  details TEXT NOT NULL);
CREATE INDEX operations_by_age ON operations (completed_at);

CREATE TABLE snapshots (
  id TEXT PRIMARY KEY,
  org_id TEXT NOT NULL REFERENCES orgs (id),
  sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
  name TEXT NOT NULL,
  rolling BIGINT NOT NULL,
  manifest TEXT NOT NULL,
  stored_bytes BIGINT NOT NULL,
  created_at BIGINT NOT NULL,
  UNIQUE (sandbox_id, name));

CREATE TABLE data_keys (
  org_id TEXT NOT NULL PRIMARY KEY REFERENCES orgs (id),
  wrapped TEXT NOT NULL,
  updated_at BIGINT NOT NULL);

CREATE TABLE sessions (
  id TEXT PRIMARY KEY,
  org_id TEXT NOT NULL REFERENCES orgs (id),
  sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
  kind TEXT NOT NULL,
  terminal BIGINT NOT NULL,
  open_stdin BIGINT NOT NULL,
  path TEXT NOT NULL,
  created_at BIGINT NOT NULL,
  expires_at BIGINT NOT NULL,
  revoked BIGINT NOT NULL,
  target TEXT NOT NULL);
CREATE INDEX sessions_by_sandbox ON sessions (sandbox_id, id);
CREATE INDEX sessions_by_expiry ON sessions (expires_at);

CREATE TABLE exposures (
  sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
  port BIGINT NOT NULL,
  org_id TEXT NOT NULL REFERENCES orgs (id),
  visibility TEXT NOT NULL,
  grant_id TEXT NOT NULL,
  created_at BIGINT NOT NULL,
  updated_at BIGINT NOT NULL,
  PRIMARY KEY (sandbox_id, port));

CREATE TABLE secrets (
  org_id TEXT NOT NULL REFERENCES orgs (id),
  name TEXT NOT NULL,
  scope TEXT NOT NULL,
  sealed_value TEXT NOT NULL,
  source TEXT NOT NULL,
  source_path TEXT NOT NULL,
  source_field TEXT NOT NULL,
  version BIGINT NOT NULL,
  created_at BIGINT NOT NULL,
  updated_at BIGINT NOT NULL,
  PRIMARY KEY (org_id, name));

CREATE TABLE network_log (
  sandbox_id TEXT NOT NULL,
  id BIGINT NOT NULL,
  org_id TEXT NOT NULL REFERENCES orgs (id),
  decided_at BIGINT NOT NULL,
  protocol TEXT NOT NULL,
  host TEXT NOT NULL,
  port BIGINT NOT NULL,
  address TEXT NOT NULL,
  method TEXT NOT NULL,
  path TEXT NOT NULL,
  status BIGINT NOT NULL,
  allowed BIGINT NOT NULL,
  rule TEXT NOT NULL,
  secrets TEXT NOT NULL,
  error TEXT NOT NULL,
  times BIGINT NOT NULL,
  bytes_sent BIGINT NOT NULL,
  bytes_received BIGINT NOT NULL,
  PRIMARY KEY (sandbox_id, id));
CREATE INDEX network_log_by_age ON network_log (decided_at);

CREATE TABLE idempotency_keys (
  org_id TEXT NOT NULL REFERENCES orgs (id),
  scope TEXT NOT NULL,
  fingerprint TEXT NOT NULL,
  request_id TEXT NOT NULL,
  reply TEXT NOT NULL,
  expires_at BIGINT NOT NULL,
  PRIMARY KEY (org_id, scope));
CREATE INDEX idempotency_keys_by_expiry ON idempotency_keys (expires_at)
)sql";

constexpr Migration kLifetimesAndTemplates = R"sql(
ALTER TABLE sandboxes ADD COLUMN lifetime_ms BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN ends_at BIGINT;
ALTER TABLE sandboxes ADD COLUMN disk_only BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN end_action TEXT NOT NULL DEFAULT 'suspend';
ALTER TABLE sandboxes ADD COLUMN wakes_on_use BIGINT NOT NULL DEFAULT 1;
ALTER TABLE sandboxes ADD COLUMN public_ports BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN host_mask TEXT NOT NULL DEFAULT '';
ALTER TABLE sandboxes ADD COLUMN saved_template TEXT NOT NULL DEFAULT '';

ALTER TABLE secrets ADD COLUMN labels TEXT NOT NULL DEFAULT '{}';

CREATE INDEX operations_by_sandbox ON operations (sandbox_id);

CREATE TABLE saved_templates (
  id TEXT PRIMARY KEY,
  org_id TEXT NOT NULL REFERENCES orgs (id),
  sandbox_id TEXT NOT NULL,
  name TEXT NOT NULL,
  manifest TEXT NOT NULL,
  base TEXT NOT NULL,
  template TEXT NOT NULL,
  template_digest TEXT NOT NULL,
  vcpu BIGINT NOT NULL,
  memory_mib BIGINT NOT NULL,
  disk_mib BIGINT NOT NULL,
  env TEXT NOT NULL,
  epoch BIGINT NOT NULL,
  disk_only BIGINT NOT NULL,
  created_at BIGINT NOT NULL,
  UNIQUE (org_id, name))
)sql";

constexpr Migration kBuiltTemplates = R"sql(
ALTER TABLE sandboxes ADD COLUMN hidden BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN image TEXT NOT NULL DEFAULT '';

ALTER TABLE saved_templates ADD COLUMN image TEXT NOT NULL DEFAULT '';
ALTER TABLE saved_templates ADD COLUMN build_id TEXT NOT NULL DEFAULT '';
ALTER TABLE saved_templates ADD COLUMN description TEXT NOT NULL DEFAULT '';
ALTER TABLE saved_templates ADD COLUMN pool_size BIGINT NOT NULL DEFAULT 0;
ALTER TABLE saved_templates ADD COLUMN network_policy TEXT NOT NULL DEFAULT '';

CREATE TABLE builds (
  id TEXT PRIMARY KEY,
  org_id TEXT NOT NULL REFERENCES orgs (id),
  name TEXT NOT NULL,
  tags TEXT NOT NULL,
  state TEXT NOT NULL,
  step TEXT NOT NULL,
  step_number BIGINT NOT NULL,
  error TEXT NOT NULL,
  input_key TEXT NOT NULL,
  template_digest TEXT NOT NULL,
  reused BIGINT NOT NULL,
  created_at BIGINT NOT NULL,
  completed_at BIGINT);
CREATE INDEX builds_by_org ON builds (org_id, id);
CREATE INDEX builds_by_input ON builds (org_id, input_key);

CREATE TABLE build_logs (
  build_id TEXT NOT NULL,
  number BIGINT NOT NULL,
  time BIGINT NOT NULL,
  line TEXT NOT NULL,
  org_id TEXT NOT NULL REFERENCES orgs (id),
  PRIMARY KEY (build_id, number))
)sql";

constexpr Migration kVolumeTables = R"sql(
ALTER TABLE sandboxes ADD COLUMN volumes TEXT NOT NULL DEFAULT '';

CREATE TABLE volumes (
  id TEXT PRIMARY KEY,
  org_id TEXT NOT NULL REFERENCES orgs (id),
  name TEXT NOT NULL,
  size_mib BIGINT NOT NULL,
  created_at BIGINT NOT NULL,
  manifest TEXT NOT NULL,
  generation BIGINT NOT NULL,
  stored_generation BIGINT NOT NULL,
  clean BIGINT NOT NULL,
  UNIQUE (org_id, name))
)sql";

constexpr Migration kListingIndexes = R"sql(
CREATE INDEX sandboxes_by_state ON sandboxes (org_id, state, id);
CREATE INDEX sandbox_labels_by_value ON sandbox_labels (org_id, name, value, sandbox_id)
)sql";

constexpr Migration kCluster = R"sql(
CREATE TABLE breaking_migrations (version BIGINT PRIMARY KEY);

CREATE TABLE workers (
  id TEXT PRIMARY KEY,
  lease_ms BIGINT NOT NULL,
  expires_at BIGINT NOT NULL,
  address TEXT NOT NULL,
  machine TEXT NOT NULL,
  draining BIGINT NOT NULL,
  max_sandboxes BIGINT NOT NULL,
  max_memory_mib BIGINT NOT NULL,
  used_sandboxes BIGINT NOT NULL,
  used_memory_mib BIGINT NOT NULL,
  details TEXT NOT NULL,
  changed_at BIGINT NOT NULL);

ALTER TABLE sandboxes ADD COLUMN owner TEXT NOT NULL DEFAULT '';
ALTER TABLE sandboxes ADD COLUMN revision BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN displaced BIGINT NOT NULL DEFAULT 0;
CREATE INDEX sandboxes_by_owner ON sandboxes (owner);

ALTER TABLE orgs ADD COLUMN disabled BIGINT NOT NULL DEFAULT 0;
ALTER TABLE api_keys ADD COLUMN role TEXT NOT NULL DEFAULT 'admin';
ALTER TABLE api_keys ADD COLUMN expires_at BIGINT DEFAULT NULL;

CREATE TABLE quotas (
  org_id TEXT NOT NULL PRIMARY KEY REFERENCES orgs (id),
  sandboxes BIGINT,
  running BIGINT,
  vcpu BIGINT,
  memory_mib BIGINT,
  volume_mib BIGINT,
  requests_per_minute BIGINT);

CREATE TABLE wakes (
  sandbox_id TEXT PRIMARY KEY REFERENCES sandboxes (id) ON DELETE CASCADE,
  org_id TEXT NOT NULL REFERENCES orgs (id),
  manifest TEXT NOT NULL,
  expires_at BIGINT NOT NULL);
CREATE INDEX wakes_by_org ON wakes (org_id, expires_at);

CREATE TABLE request_counts (
  org_id TEXT NOT NULL PRIMARY KEY REFERENCES orgs (id),
  period BIGINT NOT NULL,
  requests BIGINT NOT NULL);

CREATE TABLE audit_log (
  org_id TEXT NOT NULL REFERENCES orgs (id),
  id TEXT NOT NULL,
  created_at BIGINT NOT NULL,
  request_id TEXT NOT NULL,
  key_name TEXT NOT NULL,
  by_operator BIGINT NOT NULL,
  client TEXT NOT NULL,
  route TEXT NOT NULL,
  subject TEXT NOT NULL,
  status BIGINT NOT NULL,
  PRIMARY KEY (org_id, id));
CREATE INDEX audit_log_by_age ON audit_log (created_at);

ALTER TABLE volumes ADD COLUMN owner TEXT NOT NULL DEFAULT '';
CREATE INDEX volumes_with_owners ON volumes (owner) WHERE owner <> '';
CREATE INDEX sandboxes_with_volumes ON sandboxes (org_id) WHERE volumes <> '';
ALTER TABLE builds ADD COLUMN owner TEXT NOT NULL DEFAULT '';
CREATE INDEX unfinished_builds ON builds (owner) WHERE completed_at IS NULL;
ALTER TABLE saved_templates ADD COLUMN machine TEXT NOT NULL DEFAULT '';
ALTER TABLE idempotency_keys ADD COLUMN tries BIGINT NOT NULL DEFAULT 1;

CREATE TABLE chunk_epochs (
  org_id TEXT NOT NULL PRIMARY KEY REFERENCES orgs (id),
  epoch BIGINT NOT NULL,
  due_at BIGINT NOT NULL);

CREATE TABLE chunk_holds (
  id TEXT PRIMARY KEY,
  org_id TEXT NOT NULL REFERENCES orgs (id),
  worker TEXT NOT NULL,
  epoch BIGINT NOT NULL);

CREATE TABLE parcels (
  id TEXT PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  needs TEXT NOT NULL,
  note TEXT NOT NULL,
  bytes BIGINT NOT NULL,
  label TEXT NOT NULL,
  created_at BIGINT NOT NULL,
  unused_since BIGINT NOT NULL);

CREATE TABLE org_changes (
  org_id TEXT NOT NULL REFERENCES orgs (id),
  subject TEXT NOT NULL,
  changes BIGINT NOT NULL,
  changed_at BIGINT NOT NULL,
  PRIMARY KEY (org_id, subject));
CREATE INDEX org_changes_by_age ON org_changes (subject, changed_at);

CREATE TABLE chores (
  name TEXT PRIMARY KEY,
  due_at BIGINT NOT NULL);

CREATE TABLE backups (
  id TEXT PRIMARY KEY,
  expires_at BIGINT NOT NULL);
)sql";

// The last two statements are for sandbox/plain_environments.h.
constexpr Migration kAccessEndsWithItsKey = R"sql(
CREATE UNIQUE INDEX api_keys_by_id ON api_keys (substr(sha256, 1, 16));

CREATE TABLE token_holders (
  sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
  key_id TEXT NOT NULL,
  org_id TEXT NOT NULL REFERENCES orgs (id),
  PRIMARY KEY (sandbox_id, key_id));

ALTER TABLE orgs ADD COLUMN deleted_at BIGINT NOT NULL DEFAULT 0;
CREATE INDEX deleted_orgs ON orgs (deleted_at) WHERE deleted_at <> 0;

ALTER TABLE workers ADD COLUMN opens_env BIGINT NOT NULL DEFAULT 0;
INSERT INTO chores (name, due_at) SELECT 'erase old pages', 0 WHERE EXISTS (SELECT 1 FROM orgs)
)sql";

constexpr Migration kRecovery = R"sql(
ALTER TABLE sandboxes ADD COLUMN lifecycle TEXT NOT NULL DEFAULT '{}';
ALTER TABLE sandboxes ADD COLUMN console TEXT NOT NULL DEFAULT '';

CREATE TABLE lost_disks (
  vm_id TEXT PRIMARY KEY,
  sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
  org_id TEXT NOT NULL REFERENCES orgs (id),
  lost_at BIGINT NOT NULL);
CREATE INDEX lost_disks_by_sandbox ON lost_disks (sandbox_id);
)sql";

constexpr Migration kNameIndex =
    "CREATE INDEX sandboxes_by_name ON sandboxes (org_id, name, id) WHERE name <> ''";

constexpr Migration kLostDiskSources =
    "ALTER TABLE lost_disks ADD COLUMN manifest TEXT NOT NULL DEFAULT ''";

constexpr Migration kKindsOfSecrets = R"sql(
ALTER TABLE secrets ADD COLUMN kind TEXT NOT NULL DEFAULT 'value';
ALTER TABLE secrets ADD COLUMN details TEXT NOT NULL DEFAULT '{}';
ALTER TABLE secrets ADD COLUMN placeholder_prefix TEXT NOT NULL DEFAULT '';
ALTER TABLE secrets ADD COLUMN sealed_tokens TEXT NOT NULL DEFAULT '';
ALTER TABLE secrets ADD COLUMN renewing_until BIGINT NOT NULL DEFAULT 0;
ALTER TABLE network_log ADD COLUMN note TEXT NOT NULL DEFAULT ''
)sql";

Async<> CheckNewer(db::Database* database, int64_t current, int64_t known) {
  if (current == kImportingVersion) {
    co_return MakeError(ErrorKind::kUnsupported,
                        "`space migrate` has not finished filling the database; wait for it, or "
                        "run it again")
        .Because(kImporting);
  }
  if (database->IsShared()) {
    CO_TRY_ASSIGN(
        const db::Rows breaking,
        co_await database->Run("SELECT 1 FROM breaking_migrations WHERE version > $1", {known}));
    if (breaking.empty()) co_return Ok();
  }
  co_return MakeError(ErrorKind::kUnsupported, "the database is at version ", current,
                      " and this release knows only up to ", known, "; run a newer release");
}

Async<> ApplyMissing(db::Database* database, std::vector<Migration> migrations) {
  CO_TRY(
      co_await database->Run("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)"));
  CO_TRY_ASSIGN(
      const int64_t current,
      co_await db::One<int64_t>(database->Run("SELECT COALESCE(MAX(version), 0) FROM migrations")));
  if (current > std::ssize(migrations))
    co_return co_await CheckNewer(database, current, std::ssize(migrations));
  for (int64_t version = current + 1; version <= std::ssize(migrations); ++version) {
    // The version is inserted first, so that other processes block on it.
    std::vector<db::Statement> statements = {
        {.sql = "INSERT INTO migrations VALUES ($1)", .parameters = {version}, .timeout = 10min}};
    for (const std::string_view sql : Split(migrations[version - 1], ';')) {
      if (!Trim(sql).empty()) statements.push_back({std::string(sql)});
    }
    if (auto done = co_await database->Transact(std::move(statements)); !done) {
      co_return done.error().In(StrCat("migrating to version ", version));
    }
  }
  co_return Ok();
}

}  // namespace

const std::vector<Migration>& Migrations() {
  static const std::vector<Migration> kAll = {
      kFirst,         kLifetimesAndTemplates, kBuiltTemplates, kVolumeTables, kListingIndexes,
      kCluster,       kAccessEndsWithItsKey,  kRecovery,       kNameIndex,    kLostDiskSources,
      kKindsOfSecrets};
  return kAll;
}

Async<> Migrate(db::Database* database, std::vector<Migration> migrations) {
  // A process that loses a race for a step fails, and then finds that step done.
  for (size_t races = database->IsShared() ? migrations.size() + 1 : 0;; --races) {
    Result<> done = co_await ApplyMissing(database, migrations);
    if (done || races == 0 || done.error().kind == ErrorKind::kUnavailable) co_return done;
  }
}

}  // namespace space::store
