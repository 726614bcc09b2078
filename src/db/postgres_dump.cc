#include "db/postgres_dump.h"

#include <unistd.h>

#include <cstdlib>

#include "base/subprocess.h"
#include "db/postgres_connection.h"

namespace space::db {
namespace {

Result<> RunClient(const std::vector<std::string>& argv, SubprocessOptions options) {
  const Result<int> pid = StartSubprocess(argv, options);
  if (!pid) return MakeError(pid.error().kind, pid.error().message, "; install postgresql-client");
  const Result<> ended = WaitForSubprocess(*pid);
  if (!ended) return ended.error().In(argv.front());
  return Ok();
}

}  // namespace

Result<PostgresDump> PostgresDump::Prepare(const std::string& url) {
  TRY_ASSIGN(auto settings, ParsePostgresUrl(url));
  if (settings.contains("sslpassword")) {
    return MakeError(ErrorKind::kUnsupported,
                     "the database's URL has an sslpassword, which other users could see among "
                     "pg_dump's arguments; put it in a service file");
  }
  if (const auto password = settings.extract("password"))
    TRY(CheckSystem(setenv("PGPASSWORD", password.mapped().c_str(), 1), "setting PGPASSWORD"));
  settings.emplace("connect_timeout", "10");
  PostgresDump dump;
  dump.database_ = "--dbname=";
  for (const auto& [name, value] : settings) {
    dump.database_ += StrCat(name, "='");
    for (const char each : value)
      dump.database_ += StrCat(each == '\'' || each == '\\' ? "\\" : "", each);
    dump.database_ += "' ";
  }
  return dump;
}

// The excluded rows describe running processes, which a restored cluster does not have.
Result<> PostgresDump::Write(int file) const {
  return RunClient({"pg_dump", database_, "--no-password", "--format=custom",
                    "--lock-wait-timeout=600000", "--exclude-table-data=backups",
                    "--exclude-table-data=chunk_holds", "--exclude-table-data=workers"},
                   {.out = file});
}

Result<> PostgresDump::Restore(int file) const {
  return RunClient({"pg_restore", database_, "--no-password", "--single-transaction", "--no-owner",
                    "--no-privileges", "--no-comments", StrCat("/proc/", getpid(), "/fd/", file)},
                   {});
}

}  // namespace space::db
