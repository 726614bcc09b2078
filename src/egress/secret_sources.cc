#include "egress/secret_sources.h"

namespace space::egress {

// Strips the line break and the byte order mark that editors add.
Async<std::string> ReadOperatorFile(jail::Jails* jails, uint32_t place, std::string name) {
  CO_TRY_ASSIGN(const Fd file, co_await jails->OpenSecret(place, std::move(name)));
  CO_TRY_ASSIGN(std::string text,
                co_await jails->threads().Run([&] { return ReadAll(file.get(), 16 * kKiB); }));
  co_return std::string(Trim(WithoutByteOrderMark(text)));
}

std::vector<launcher::SecretPlace> PlacesOf(const SourceMap& sources) {
  std::vector<launcher::SecretPlace> places;
  for (const auto& [name, source] : sources)
    places.push_back({source.vault ? source.token_file : source.folder, !source.vault});
  return places;
}

Result<const SecretSource*> SecretSources::Check(std::string_view org_name,
                                                 const Secret& secret) const {
  const SecretReference& reference = secret.reference;
  const auto found = sources_.find(reference.source);
  if (found == sources_.end() || found->second.org != org_name)
    return FieldError(ErrorKind::kSchema, "source.name", "the server's config has no source ",
                      Quote(reference.source));
  const SecretSource& source = found->second;
  for (const std::string_view segment : Split(reference.path, '/')) {
    if (const Result<> valid = policy::CheckSecretName(segment); !valid)
      return FieldError(ErrorKind::kSchema, "source.path", valid.error().message);
  }
  if (!source.vault && reference.path.find('/') != std::string::npos)
    return FieldError(ErrorKind::kSchema, "source.path",
                      "must be the name of a file in the source's folder");
  if (!source.vault && !reference.field.empty())
    return FieldError(ErrorKind::kSchema, "source.field", "a file has no fields");
  if (const Result<> covered = policy::Scope{source.hosts}.CheckCovers({secret.scope.hosts});
      !covered)
    return MakeError(ErrorKind::kForbidden, "the secrets of the source ", reference.source, ' ',
                     covered.error().message);
  return &source;
}

Async<std::string> SecretSources::Fetch(SecretReference reference) {
  const SecretSource& source = sources_.at(reference.source);
  CO_TRY_ASSIGN(std::string value,
                co_await (source.vault ? AskVault(&source, reference)
                                       : ReadPlace(reference.source, reference.path)));
  CO_TRY(policy::CheckSecretValue(value));
  co_return value;
}

void SecretSources::KeepTokensAlive(TaskGroup* tasks) {
  for (const auto& [name, source] : sources_) {
    if (source.vault) tasks->Spawn(vault_.KeepTokenAlive(VaultOf(name), "secret_sources." + name));
  }
}

VaultAccess SecretSources::VaultOf(const std::string& name) {
  const SecretSource& source = sources_.at(name);
  return {*source.vault, source.vault_namespace, [this, name] { return ReadPlace(name, ""); }};
}

Async<std::string> SecretSources::ReadPlace(std::string source, std::string name) {
  return ReadOperatorFile(jails_, std::distance(sources_.begin(), sources_.find(source)),
                          std::move(name));
}

// "Read secret version" of the KV secrets engine, version 2.
Async<std::string> SecretSources::AskVault(const SecretSource* source, SecretReference reference) {
  CO_TRY_ASSIGN(const json::object data,
                co_await vault_.Call(VaultOf(reference.source),
                                     StrCat(source->mount, "/data/", reference.path)));
  const std::string field = reference.field.empty() ? "value" : reference.field;
  std::string value = StringAt(ObjectAt(data, "data"), field);
  if (value.empty())
    co_return MakeError(ErrorKind::kNotFound, "it has no text field ", Quote(field));
  co_return value;
}

}  // namespace space::egress
