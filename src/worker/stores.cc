#include "worker/stores.h"

#include <openssl/x509.h>

#include <filesystem>
#include <set>

#include "base/files.h"
#include "db/postgres_connection.h"
#include "term/terminal.h"

namespace space::worker {
namespace {

using PathSet = std::set<std::string>;

// libpq's settings that name a file or a directory, and the variable for each.
constexpr std::pair<const char*, const char*> kPathSettings[] = {{"sslrootcert", "PGSSLROOTCERT"},
                                                                 {"sslcert", "PGSSLCERT"},
                                                                 {"sslkey", "PGSSLKEY"},
                                                                 {"sslcrl", "PGSSLCRL"},
                                                                 {"sslcrldir", "PGSSLCRLDIR"},
                                                                 {"passfile", "PGPASSFILE"},
                                                                 {"host", "PGHOST"}};

// Adds a link's target too, because links are followed inside the new root.
void AddStorePath(const std::string& path, PathSet* paths) {
  if (path.size() > 1 && path.ends_with('/'))
    return AddStorePath(path.substr(0, path.size() - 1), paths);
  if (!path.starts_with('/') || !Exists(path) || !paths->insert(path).second) return;
  const std::filesystem::path parent = ParentPath(path);
  // Kubernetes renews the files of a volume by changing this link beside them.
  if (Exists(parent / "..data")) paths->insert(parent);
  std::error_code not_a_link;
  const std::filesystem::path target = std::filesystem::read_symlink(path, not_a_link);
  if (!not_a_link) AddStorePath((parent / target).lexically_normal(), paths);
}

// Where libcurl, and libpq with sslrootcert=system, look for roots.
void AddSystemRoots(PathSet* paths) {
  for (const std::string& path :
       {std::string(X509_get_default_cert_file()), term::GetEnv(X509_get_default_cert_file_env()),
        std::string("/usr/share/ca-certificates"), std::string("/usr/local/share/ca-certificates")})
    AddStorePath(path, paths);
  const std::string directories = StrCat("/etc/ssl/certs:", X509_get_default_cert_dir(), ':',
                                         term::GetEnv(X509_get_default_cert_dir_env()));
  for (const std::string_view each : Split(directories, ':')) {
    const std::string directory(each);
    AddStorePath(directory, paths);
    for (const std::string& name : ListDirectory(directory).value_or(std::vector<std::string>()))
      AddStorePath(JoinPath(directory, name), paths);
  }
}

Result<> AddPostgresPaths(const std::string& url, PathSet* paths) {
  TRY_ASSIGN(auto given, db::ParsePostgresUrl(url));
  const std::string home = term::GetEnv("HOME");
  std::string service_file = term::GetEnv("PGSERVICEFILE");
  if (service_file.empty()) service_file = home + "/.pg_service.conf";
  for (const std::string& path :
       {service_file, home + "/.postgresql/root.crt", home + "/.postgresql/root.crl"})
    AddStorePath(path, paths);
  const std::string services = ReadFile(service_file).value_or("");
  for (const auto& [name, variable] : kPathSettings) {
    std::vector<std::string> values = {given.contains(name) ? given[name] : term::GetEnv(variable)};
    for (const std::string_view line : Split(services, '\n')) {
      const std::string start = StrCat(name, '=');
      if (Trim(line).starts_with(start)) values.emplace_back(Trim(line).substr(start.size()));
    }
    // There may be several hosts, each the directory of a Unix socket.
    const char separator = std::string_view(name) == "host" ? ',' : '\0';
    for (const std::string& value : values) {
      for (const std::string_view path : Split(value, separator))
        AddStorePath(std::string(path), paths);
    }
  }
  return Ok();
}

}  // namespace

Result<snapshot::S3Settings> BucketOf(const cluster::Settings& settings) {
  return snapshot::ReadS3Settings(settings.bucket, term::GetEnv);
}

Result<std::vector<launcher::Bind>> PrepareStores(const cluster::Settings& settings) {
  TRY(BucketOf(settings));
  TRY(snapshot::LoadS3Library());
  PathSet paths;
  for (const char* path : {"/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf"})
    AddStorePath(path, &paths);
  for (const char* variable :
       {"AWS_CA_BUNDLE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"})
    AddStorePath(term::GetEnv(variable), &paths);
  AddSystemRoots(&paths);
  TRY(AddPostgresPaths(settings.database_url, &paths));

  std::vector<launcher::Bind> binds;
  for (const std::string& path : paths) {
    const auto covers = [&path](const launcher::Bind& bind) {
      return path.starts_with(bind.target + '/');
    };
    if (std::ranges::none_of(binds, covers)) binds.push_back({path, path});
  }
  return binds;
}

}  // namespace space::worker
