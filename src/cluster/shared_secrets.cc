#include "cluster/shared_secrets.h"

#include <functional>

#include "base/crypto.h"
#include "base/files.h"

namespace space::cluster {
namespace {

constexpr size_t kKeyBytes = 32;
constexpr std::string_view kSigningKey = "signing-key";
constexpr std::string_view kSecretsKey = "secrets-key";
constexpr std::string_view kWrappingKey = "wrapping-key";
constexpr std::string_view kApiKey = "api-key";
constexpr std::string_view kInterceptionRoot = "interception-root.pem";
constexpr std::string_view kClusterRoot = "cluster-root.pem";

Result<std::string> NewKey() { return RandomBytes(kKeyBytes); }
Result<std::string> NewApiKey() { return StrCat("spk_", ToHex(RandomBytes(kKeyBytes)), '\n'); }

Result<std::string> NewRoot(std::string_view purpose) {
  TRY_ASSIGN(const tls::Authority root,
             tls::Authority::MakeRoot(StrCat("space ", purpose, " root ", ToHex(RandomBytes(4)))));
  return root.ToPem();
}

Result<std::string> ReadOne(const std::string& directory, std::string_view name) {
  const std::string path = JoinPath(directory, name);
  if (Exists(path)) return ReadFile(path);
  return MakeError(ErrorKind::kInvalid, path, " is missing; `space cluster init` makes it");
}

Error Damaged(const std::string& directory, std::string_view name) {
  return MakeError(ErrorKind::kInvalid, JoinPath(directory, name),
                   " is damaged; restore it from a backup");
}

Result<std::string> ReadKey(const std::string& directory, std::string_view name) {
  TRY_ASSIGN(std::string key, ReadOne(directory, name));
  if (key.size() != kKeyBytes) return Damaged(directory, name);
  return key;
}

Result<tls::Authority> ReadRoot(const std::string& directory, std::string_view name) {
  TRY_ASSIGN(const std::string pem, ReadOne(directory, name));
  Result<tls::Authority> root = tls::Authority::FromPem(pem);
  if (!root) return Damaged(directory, name);
  return root;
}

Result<std::string> PublicPartOfTlsRoot(const std::string& directory) {
  TRY_ASSIGN(const tls::Authority root, ReadRoot(directory, SharedSecrets::kTlsRootKey));
  return root.CertificatePem();
}

}  // namespace

Result<std::vector<std::string>> SharedSecrets::Complete(const std::string& directory) {
  const std::vector<std::pair<std::string_view, std::function<Result<std::string>()>>> makers = {
      {kApiKey, NewApiKey},
      {kSigningKey, NewKey},
      {kSecretsKey, NewKey},
      {kWrappingKey, NewKey},
      {kInterceptionRoot, [] { return NewRoot("interception"); }},
      {kClusterRoot, [] { return NewRoot("cluster"); }},
      {kTlsRootKey, [] { return NewRoot("server"); }},
      {kTlsRoot, [&directory] { return PublicPartOfTlsRoot(directory); }}};
  TRY(MakeDirectories(directory, 0700));
  std::vector<std::string> made;
  for (const auto& [name, make] : makers) {
    const std::string path = JoinPath(directory, name);
    if (Exists(path)) continue;
    TRY_ASSIGN(const std::string content, make());
    TRY(ReplaceFile(path, content, name == kTlsRoot ? 0644 : 0600));
    made.emplace_back(name);
  }
  TRY(Read(directory));
  return made;
}

Result<SharedSecrets> SharedSecrets::ReadForReplica(const std::string& directory) {
  SharedSecrets secrets;
  TRY_ASSIGN(secrets.signing_key, ReadKey(directory, kSigningKey));
  TRY_ASSIGN(secrets.cluster_root, ReadRoot(directory, kClusterRoot));
  return secrets;
}

Result<SharedSecrets> SharedSecrets::Read(const std::string& directory) {
  TRY_ASSIGN(SharedSecrets secrets, ReadForReplica(directory));
  TRY_ASSIGN(secrets.secrets_key, ReadKey(directory, kSecretsKey));
  TRY_ASSIGN(secrets.wrapping_key, ReadKey(directory, kWrappingKey));
  TRY_ASSIGN(secrets.interception_root, ReadRoot(directory, kInterceptionRoot));
  TRY_ASSIGN(const std::string line, ReadOne(directory, kApiKey));
  secrets.api_key = Trim(WithoutByteOrderMark(line));
  if (secrets.api_key.empty()) return Damaged(directory, kApiKey);
  // Every gateway holds a CA under the interception root, so it could then pose as a member.
  if (secrets.interception_root.CertificatePem() == secrets.cluster_root.CertificatePem()) {
    return MakeError(ErrorKind::kInvalid, JoinPath(directory, kClusterRoot),
                     " must not be a copy of ", kInterceptionRoot);
  }
  return secrets;
}

}  // namespace space::cluster
