// `space backup`: a cluster's database and bucket, in a directory or under another s3:// URL.
#include "base/files.h"
#include "base/id.h"
#include "base/log.h"
#include "cli/admin/commands.h"
#include "config/config.h"
#include "config/data_directory.h"
#include "db/postgres_dump.h"
#include "io/thread_pool.h"
#include "snapshot/backup.h"
#include "store/backup_table.h"
#include "term/terminal.h"
#include "worker/stores.h"

namespace space::cli {
namespace {

constexpr Duration kLease = 10min;
constexpr Duration kRenewal = 1min;

struct Parts {
  db::PostgresDump client;
  Fd dump;
  std::unique_ptr<db::Database> database;
  std::unique_ptr<snapshot::BlobStore> bucket;
  std::unique_ptr<snapshot::BlobStore> place;
};

Result<std::unique_ptr<snapshot::BlobStore>> OpenPlace(const std::string& place,
                                                       const snapshot::S3Settings& bucket) {
  if (place.find("://") == std::string::npos) return snapshot::OpenDirectoryStore(place);
  TRY_ASSIGN(snapshot::S3Settings settings, snapshot::ReadS3Settings(place, term::GetEnv));
  const std::string ours = settings.url + settings.prefix;
  const std::string theirs = bucket.url + bucket.prefix;
  if (ours.starts_with(theirs) || theirs.starts_with(ours))
    return MakeError(ErrorKind::kInvalid, Quote(place), " overlaps cluster.bucket; choose another");
  return snapshot::OpenS3Store(std::move(settings));
}

Result<Parts> OpenParts(const std::string& place, const std::string& config_path,
                        const std::string& data_directory) {
  if (place.empty())
    return MakeError(ErrorKind::kInvalid, "give a directory or an s3:// URL for the backups");
  TRY_ASSIGN(const config::Config config,
             config::LoadConfig(config_path, config::DataDirectory(data_directory).path()));
  if (config.cluster.bucket.empty()) {
    return MakeError(ErrorKind::kInvalid,
                     "the config has no cluster.bucket; to back up one machine, stop its server "
                     "and copy its data directory");
  }
  TRY_ASSIGN(snapshot::S3Settings bucket, worker::BucketOf(config.cluster));
  Parts parts;
  TRY_ASSIGN(parts.client, db::PostgresDump::Prepare(config.cluster.database_url));
  const std::string scratch = term::GetEnv("TMPDIR");
  TRY_ASSIGN(parts.dump, Open(scratch.empty() ? "/tmp" : scratch, O_RDWR | O_TMPFILE));
  TRY_ASSIGN(parts.database, db::OpenPostgres({config.cluster.database_url, 1}));
  TRY_ASSIGN(parts.place, OpenPlace(place, bucket));
  parts.bucket = snapshot::OpenS3Store(std::move(bucket));
  return parts;
}

struct Hold {
  store::BackupTable table;
  std::string id = NewUuid();
  bool is_needed = true;
  Condition changed;
};

Task<> KeepRenewing(Hold* hold) {
  while (hold->is_needed && !co_await hold->changed.Wait(After(kRenewal)))
    LogIfFailed(co_await hold->table.Renew(hold->id, kLease), "holding off collection");
}

// The database is dumped first. Every blob that it refers to is in the bucket by then, and `hold`
// keeps the garbage collector from removing any.
Async<snapshot::Copied> CopyWhileHeld(Parts* parts, snapshot::Backup* backup, Hold* hold) {
  CO_TRY_ASSIGN(const bool names_blobs, co_await hold->table.NamesAnyBlob());
  ThreadPool thread(1);
  CO_TRY(co_await thread.Run([&] { return parts->client.Write(parts->dump.get()); }));
  CO_TRY_ASSIGN(const snapshot::Copied copied,
                co_await thread.Run([&] { return backup->CopyFrom(parts->bucket.get()); }));
  if (names_blobs && copied.blobs == 0) {
    co_return MakeError(ErrorKind::kInvalid,
                        "cluster.bucket is empty, so it is not the one that this database uses");
  }
  if (const Result<> held = co_await hold->table.Renew(hold->id, kLease); !held)
    co_return held.error().In("blobs may have been collected meanwhile, so try again");
  co_return copied;
}

Async<> MakeBackup(Executor executor, Parts* parts) {
  Hold hold{store::BackupTable(parts->database.get())};
  if (const Result<> begun = co_await hold.table.Begin(hold.id, kLease); !begun)
    co_return begun.error().In("beginning a backup");
  TaskGroup renewing(executor);
  renewing.Spawn(KeepRenewing(&hold));
  snapshot::Backup backup = snapshot::Backup::New(parts->place.get());
  const Result<snapshot::Copied> copied = co_await CopyWhileHeld(parts, &backup, &hold);
  hold.is_needed = false;
  hold.changed.NotifyAll();
  co_await renewing.Join();
  LogIfFailed(co_await hold.table.End(hold.id), "letting collection go on");
  if (!copied) co_return copied.error();
  CO_TRY(backup.Finish(parts->dump.get()));
  term::Notify(StrCat("backed up the database and ", copied->blobs, " blobs, of which ",
                      term::FormatSize(static_cast<int64_t>(copied->new_bytes)),
                      " are new. A restore also needs cluster.secrets_dir: keep a copy apart"));
  term::PrintLine(backup.id());
  co_return Ok();
}

Async<> RequireEmpty(db::Database* database) {
  CO_TRY_ASSIGN(const db::Rows found,
                co_await database->Run("SELECT 1 WHERE to_regclass('migrations') IS NOT NULL"));
  if (found.empty()) co_return Ok();
  co_return MakeError(ErrorKind::kConflict,
                      "the cluster's database is in use already; give a new, empty one");
}

class CreateBackupCommand final : public Command {
  const std::string& place_ = Positional("PLACE", "A directory, or s3://NAME/PREFIX");
  const std::string& config_ = Shared(DeclareConfig);

  Result<int> Run(const std::string& data_directory) override {
    TRY_ASSIGN(Parts parts, OpenParts(place_, config_, data_directory));
    TRY(RunLoop([&](Executor executor) { return MakeBackup(std::move(executor), &parts); }));
    return 0;
  }
};

class RestoreBackupCommand final : public Command {
  const std::string& place_ = Positional("PLACE", "A directory, or s3://NAME/PREFIX");
  const std::string& config_ = Shared(DeclareConfig);
  const std::string& id_ = Option("--id", "ID", "Which backup [the latest]");

  Result<int> Run(const std::string& data_directory) override {
    if (place_.find("://") == std::string::npos && !Exists(JoinPath(place_, "backups")))
      return MakeError(ErrorKind::kNotFound, "there is no backup in ", Quote(place_));
    TRY_ASSIGN(const Parts parts, OpenParts(place_, config_, data_directory));
    TRY_ASSIGN(const snapshot::Backup backup, snapshot::Backup::Open(parts.place.get(), id_));
    TRY(RunLoop([&](const Executor&) { return RequireEmpty(parts.database.get()); }));
    TRY(backup.ReadDump(parts.dump.get()));
    // The database last, so that it never names a blob that is not there.
    TRY_ASSIGN(const snapshot::Copied copied, backup.CopyTo(parts.bucket.get()));
    TRY(parts.client.Restore(parts.dump.get()));
    term::Notify(StrCat("restored the database and ", copied.blobs,
                        " blobs. Start the cluster with the secrets that it had"));
    term::PrintLine(backup.id());
    return 0;
  }
};

}  // namespace

void AddBackupCommands(Syntax& parent) {
  Syntax& backup = parent.AddGroup("backup", "Back up a cluster, or restore one");
  backup.requires_subcommand = true;
  backup.Add<CreateBackupCommand>("create",
                                  "Copy the database and the bucket, while the cluster runs");
  backup.Add<RestoreBackupCommand>("restore", "Fill an empty database and a bucket");
}

}  // namespace space::cli
