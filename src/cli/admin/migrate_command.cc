// `space migrate`: copies a data directory into a cluster's stores. The source stays usable.
#include "base/files.h"
#include "cli/admin/commands.h"
#include "cluster/shared_secrets.h"
#include "config/config.h"
#include "config/data_directory.h"
#include "db/sqlite.h"
#include "db/table.h"
#include "host/templates/shared.h"
#include "keys/key_provider.h"
#include "snapshot/backup.h"
#include "store/import.h"
#include "store/migrations.h"
#include "term/terminal.h"
#include "worker/stores.h"

namespace space::cli {
namespace {

using db::Database;

Error NotAtRest(std::string_view what, std::string_view advice) {
  return MakeError(ErrorKind::kConflict, Printable(what), advice,
                   ", then `space shutdown` and try again");
}

// Refuses work in progress, which only this machine could finish.
Async<> RequireAtRest(Database* local, std::string state) {
  CO_TRY_ASSIGN(const auto awake,
                co_await db::First<std::string>(local->Run(
                    "SELECT id FROM sandboxes WHERE state NOT IN ('suspended', 'failed') "
                    "AND (state <> 'stopped' OR vm_id <> '')")));
  if (awake)
    co_return NotAtRest(*awake, " is not suspended; `space suspend` or `space rm` each sandbox");
  CO_TRY_ASSIGN(const auto busy, co_await db::First<std::string>(local->Run(
                                     "SELECT id FROM operations WHERE completed_at IS NULL")));
  if (busy) co_return NotAtRest(*busy, " is under way; start the server and let it end");
  if (!Exists(JoinPath(state, "volumes"))) co_return Ok();
  CO_TRY_ASSIGN(const std::vector<std::string> copies, ListDirectory(JoinPath(state, "volumes")));
  if (copies.empty()) co_return Ok();
  co_return NotAtRest(copies.front(),
                      " is not stored yet; start the server, and wait until "
                      "`space volume inspect` shows at_rest");
}

// Copies the machine's keys, so that existing tokens, secrets and certificates stay valid.
Result<cluster::SharedSecrets> CarrySecrets(const config::DataDirectory& data,
                                            const std::string& directory) {
  std::vector<std::pair<std::string, std::string>> missing;
  for (const char* name : {"state/signing-key", "state/secrets-key", "state/interception-root.pem",
                           "api-key", "tls-root.key"}) {
    if (!Exists(data.Path(name))) continue;
    TRY_ASSIGN(std::string content, ReadFile(data.Path(name)));
    const std::string path = JoinPath(directory, BaseName(name));
    if (!Exists(path)) {
      missing.emplace_back(path, std::move(content));
    } else if (ReadFile(path).value_or("") != content) {
      return MakeError(ErrorKind::kConflict, path, " is not this machine's; give an empty ",
                       "cluster.secrets_dir, and do not run `space cluster init` on it first");
    }
  }
  TRY(MakeDirectories(directory, 0700));
  for (const auto& [path, content] : missing) TRY(ReplaceFile(path, content, 0600));
  TRY(cluster::SharedSecrets::Complete(directory));
  return cluster::SharedSecrets::Read(directory);
}

Async<std::string> Given(std::string text) { co_return text; }

// A key that state/keys does not unwrap is the organisation's own, and stays as it is.
Async<> RewrapDataKeys(Database* shared, std::string state, std::string wrapping_key) {
  const auto cluster_key = keys::MakeSharedKey(wrapping_key);
  using DataKey = std::pair<OrgId, std::string>;
  CO_TRY_ASSIGN(const auto data_keys,
                co_await db::All<DataKey>(shared->Run("SELECT org_id, wrapped FROM data_keys")));
  for (const auto& [org, old_wrapped] : data_keys) {
    const std::string path = StrCat(state, "/keys/", org.str(), ".key");
    if (!Exists(path)) continue;
    CO_TRY_ASSIGN(const std::string lines, ReadFile(path));
    const auto own_key = keys::MakeKeyFile([&lines] { return Given(lines); });
    const Result<std::string> plain = co_await own_key->Unwrap(old_wrapped);
    if (!plain && plain.error().kind == ErrorKind::kNotFound) continue;
    if (!plain) co_return plain.error().In(path);
    CO_TRY_ASSIGN(const std::string wrapped, co_await cluster_key->Wrap(*plain));
    CO_TRY(co_await shared->Run("UPDATE data_keys SET wrapped = $2 WHERE org_id = $1",
                                {org.str(), wrapped}));
  }
  co_return Ok();
}

Async<> CopyAll(const config::DataDirectory* data, const cluster::Settings* settings) {
  const std::string state = data->Path("state");
  CO_TRY_ASSIGN(snapshot::S3Settings where, worker::BucketOf(*settings));
  const auto bucket = snapshot::OpenS3Store(std::move(where));
  CO_TRY_ASSIGN(const auto shared, db::OpenPostgres({settings->database_url, 1}));
  CO_TRY_ASSIGN(const auto local, db::OpenSqlite(JoinPath(state, "space.db")));
  CO_TRY(co_await store::Migrate(local.get()));
  CO_TRY(co_await RequireAtRest(local.get(), state));
  CO_TRY(bucket->List(""));
  CO_TRY_ASSIGN(const cluster::SharedSecrets secrets, CarrySecrets(*data, settings->secrets_dir));

  CO_TRY(co_await store::BeginImport(shared.get()));
  CO_TRY_ASSIGN(const auto chunks, snapshot::OpenDirectoryStore(JoinPath(state, "chunks")));
  CO_TRY_ASSIGN(const snapshot::Copied copied, snapshot::CopyBlobs(chunks.get(), bucket.get()));
  CO_TRY_ASSIGN(const int64_t rows, co_await store::CopyRows(local.get(), shared.get()));
  CO_TRY(co_await RewrapDataKeys(shared.get(), state, secrets.wrapping_key));
  CO_TRY(co_await host::PublishTemplates(shared.get(), bucket.get(), state));
  CO_TRY(co_await store::FinishImport(shared.get()));
  term::Notify(StrCat("copied ", rows, " records and ", copied.blobs,
                      " chunks, with their templates. Start the cluster with the secrets in ",
                      Printable(settings->secrets_dir), ", and serve ", Printable(data->path()),
                      " no more"));
  co_return Ok();
}

class MigrateCommand final : public Command {
  const std::string& config_ = Shared(DeclareConfig);

  Result<int> Run(const std::string& data_directory) override {
    const config::DataDirectory data(data_directory);
    if (!Exists(data.Path("state/space.db"))) {
      return MakeError(ErrorKind::kNotFound, Printable(data.path()),
                       " has no state/space.db; give the machine's --data-dir");
    }
    TRY_ASSIGN(const config::Config config, config::LoadConfig(config_, data.path()));
    if (config.cluster.bucket.empty() || config.cluster.secrets_dir.empty()) {
      return MakeError(ErrorKind::kInvalid,
                       "give the cluster's --config, with cluster.bucket and cluster.secrets_dir");
    }
    TRY_ASSIGN(const Fd lock, data.Lock());
    TRY(RunLoop([&](const Executor&) { return CopyAll(&data, &config.cluster); }));
    return 0;
  }
};

}  // namespace

void AddMigrateCommand(Syntax& parent) {
  parent.Add<MigrateCommand>("migrate", "Copy this machine's data into a new cluster").footer =
      "Suspend all sandboxes and stop the server first. The config's [cluster] says\n"
      "where the data goes, and its secrets_dir is filled.";
}

}  // namespace space::cli
