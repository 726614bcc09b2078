#include "cli/stores.h"

#include <set>

#include "base/files.h"
#include "cli/console.h"
#include "store/postgres_connection.h"

namespace space::cli {

Result<snapshot::S3Settings> BucketOf(const cluster::Settings& settings) {
  return snapshot::ReadS3Settings(settings.bucket, GetEnv);
}

Result<std::vector<launcher::Bind>> PrepareStores(const cluster::Settings& settings) {
  TRY(BucketOf(settings));
  TRY(snapshot::LoadS3Library());
  std::set<std::string> paths = {"/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf",
                                 "/etc/ssl/certs"};
  const auto add_file = [&paths](const std::string& path) {
    if (!path.starts_with('/')) return;
    // Kubernetes renews the files of a volume by changing this link beside them.
    paths.insert(Exists(JoinPath(ParentPath(path), "..data")) ? ParentPath(path) : path);
  };
  TRY_ASSIGN(auto given, store::ParsePostgresUrl(settings.database_url));
  const auto setting = [&given](const char* name, const char* variable) {
    return given.contains(name) ? given[name] : GetEnv(variable);
  };
  add_file(setting("sslrootcert", "PGSSLROOTCERT"));
  add_file(setting("sslcert", "PGSSLCERT"));
  add_file(setting("sslkey", "PGSSLKEY"));
  add_file(setting("sslcrl", "PGSSLCRL"));
  add_file(setting("passfile", "PGPASSFILE"));
  // The directory of a Unix socket.
  add_file(setting("host", "PGHOST"));
  for (const char* variable : {"PGSERVICEFILE", "AWS_CA_BUNDLE", "AWS_WEB_IDENTITY_TOKEN_FILE"})
    add_file(GetEnv(variable));

  std::vector<launcher::Bind> binds;
  for (const std::string& path : paths) {
    const auto covers = [&path](const launcher::Bind& bind) {
      return path.starts_with(bind.target + '/');
    };
    if (Exists(path) && std::ranges::none_of(binds, covers)) binds.push_back({path, path});
  }
  return binds;
}

}  // namespace space::cli
