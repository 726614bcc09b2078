#include "keys/data_keys.h"

#include "base/crypto.h"
#include "base/files.h"
#include "base/reasons.h"
#include "egress/secret_sources.h"

namespace space::keys {
namespace {

constexpr size_t kKeyBytes = 32;
constexpr uint32_t kPlacesPerSource = 2;

Error Unavailable(const Error& cause) {
  return MakeError(ErrorKind::kForbidden,
                   "the organisation's key is revoked or out of reach: ", cause.message)
      .Because(reason::kKeyUnavailable);
}

}  // namespace

std::vector<launcher::SecretPlace> AddPlaces(std::vector<launcher::SecretPlace> places,
                                             const KeySources& sources) {
  for (const auto& [org, source] : sources)
    places.insert(places.end(), {{source.file}, {source.token_file}});
  return places;
}

Async<> DataKeys::Open() {
  for (const auto& [name, source] : options_.sources) {
    CO_TRY_ASSIGN(const bool exists, co_await orgs_.HasOrg(name));
    if (!exists) {
      co_return MakeError(ErrorKind::kInvalid, "the config has keys.", Printable(name),
                          ", but there is no such organisation; the first is called default");
    }
  }
  co_return Ok();
}

void DataKeys::KeepTokensAlive(TaskGroup* tasks) {
  for (auto at = options_.sources.cbegin(); at != options_.sources.cend(); ++at) {
    if (at->second.vault) tasks->Spawn(vault_.KeepTokenAlive(VaultOf(at), "keys." + at->first));
  }
}

ReadText DataKeys::ReaderOf(KeySources::const_iterator source, uint32_t place) const {
  place +=
      options_.first_place + kPlacesPerSource * std::distance(options_.sources.begin(), source);
  return [jails = jails_, place] { return egress::ReadOperatorFile(jails, place); };
}

egress::VaultAccess DataKeys::VaultOf(KeySources::const_iterator source) const {
  return {*source->second.vault, source->second.vault_namespace, ReaderOf(source, 1)};
}

std::string DataKeys::OwnFileOf(const OrgId& org) const {
  return JoinPath(options_.directory, org.str() + ".key");
}

Async<DataKeys::Providers> DataKeys::ProvidersOf(OrgId org) {
  Providers providers;
  providers.own_file = MakeKeyFile([jails = jails_, path = OwnFileOf(org)] {
    return jails->threads().Run([path] { return ReadFile(path, 16 * kKiB); });
  });
  if (!options_.shared_key.empty()) providers.own_file = MakeSharedKey(options_.shared_key);
  CO_TRY_ASSIGN(const std::string name, co_await orgs_.NameOf(org));
  const auto found = options_.sources.find(name);
  if (found == options_.sources.end()) co_return providers;
  const KeySource& source = found->second;
  if (!source.file.empty()) providers.file = MakeKeyFile(ReaderOf(found, 0));
  if (source.vault)
    providers.vault = MakeVaultTransit(&vault_, {VaultOf(found), source.mount, source.name});
  co_return providers;
}

// The organisation's id is wrapped with the key, so that one Vault key can serve several.
Async<std::string> DataKeys::Unwrap(OrgId org, std::string wrapped) {
  CO_TRY_ASSIGN(const Providers providers, co_await ProvidersOf(org));
  Result<std::string> plain =
      MakeError(ErrorKind::kNotFound, "it is in a Vault that the config does not name");
  if (wrapped.starts_with("vault:")) {
    if (providers.vault) plain = co_await providers.vault->Unwrap(wrapped);
  } else {
    if (providers.file) plain = co_await providers.file->Unwrap(wrapped);
    // The key may still be wrapped as it was before the config got a source.
    if (!plain) {
      Result<std::string> earlier = co_await providers.own_file->Unwrap(wrapped);
      if (earlier || !providers.file) plain = std::move(earlier);
    }
  }
  if (!plain) {
    environment_keys_.erase(org);
    co_return Unavailable(plain.error());
  }
  if (plain->size() != kKeyBytes + org.str().size() || !plain->ends_with(org.str()))
    co_return Unavailable(
        MakeError(ErrorKind::kInvalid, "it unwraps no data key of this organisation"));
  co_return plain->substr(0, kKeyBytes);
}

Async<> DataKeys::WrapAndSave(OrgId org, std::string key, bool is_new) {
  CO_TRY_ASSIGN(const Providers providers, co_await ProvidersOf(org));
  KeyProvider* provider = providers.vault ? providers.vault.get() : providers.file.get();
  if (provider == nullptr) provider = providers.own_file.get();
  if (provider == providers.own_file.get() && options_.shared_key.empty()) {
    // This never replaces a lost key file: without that file, `key` could not have been unwrapped.
    CO_TRY(co_await jails_->threads().Run([&]() -> Result<> {
      if (Exists(OwnFileOf(org))) return Ok();
      TRY(MakeDirectories(options_.directory, 0700));
      return ReplaceFile(OwnFileOf(org), ToBase64(RandomBytes(kKeyBytes)) + '\n', 0600);
    }));
  }
  const Result<std::string> wrapped = co_await provider->Wrap(key + org.str());
  if (!wrapped) co_return Unavailable(wrapped.error());
  // Test the round trip, since a token that can encrypt but not decrypt would lock the data away.
  CO_TRY(co_await Unwrap(org, *wrapped));
  if (is_new) {
    CO_TRY(co_await table_.Add(org, {*wrapped, Now()}));
  } else {
    CO_TRY(co_await table_.Save(org, {*wrapped, Now()}));
  }
  if (provider == providers.own_file.get()) co_return Ok();
  // Remove the old key file, which could still unwrap a copy in an old page of the database.
  co_return co_await jails_->threads().Run([&] { return RemoveTree(OwnFileOf(org)); });
}

Async<std::string> DataKeys::Get(OrgId org) {
  CO_TRY_ASSIGN(std::optional<store::WrappedKey> wrapped, co_await table_.Find(org));
  if (!wrapped) {
    const Semaphore::Permit lock = co_await changing_.Acquire(kNever);
    CO_TRY_ASSIGN(wrapped, co_await table_.Find(org));
    if (!wrapped) {
      CO_TRY(co_await WrapAndSave(org, RandomBytes(kKeyBytes), true));
      // Another worker may have stored its key first.
      CO_TRY_ASSIGN(wrapped, co_await table_.Find(org));
    }
    if (!wrapped) co_return MakeError(ErrorKind::kInternal, "the data key was not stored");
  }
  co_return co_await Unwrap(std::move(org), wrapped->text);
}

Async<runtime::SnapshotRef> DataKeys::Unlock(OrgId org, std::string manifest) {
  CO_TRY_ASSIGN(std::string key, co_await Get(org));
  co_return runtime::SnapshotRef{org.str(), std::move(key), std::move(manifest)};
}

Async<> DataKeys::Check(OrgId org) {
  CO_TRY_ASSIGN(const std::optional<store::WrappedKey> wrapped, co_await table_.Find(org));
  if (wrapped) CO_TRY(co_await Unwrap(std::move(org), wrapped->text));
  co_return Ok();
}

Async<> DataKeys::Rewrap(OrgId org) {
  CO_TRY_ASSIGN(std::string key, co_await Get(org));
  const Semaphore::Permit lock = co_await changing_.Acquire(kNever);
  co_return co_await WrapAndSave(std::move(org), std::move(key), false);
}

Async<> DataKeys::Destroy(OrgId org) {
  environment_keys_.erase(org);
  co_return co_await jails_->threads().Run([&] { return RemoveTree(OwnFileOf(org)); });
}

Async<KeyStatus> DataKeys::Status(OrgId org) {
  CO_TRY_ASSIGN(const Providers providers, co_await ProvidersOf(org));
  KeyStatus status{providers.vault ? "vault" : "file"};
  CO_TRY_ASSIGN(status.wrapped, co_await table_.Find(org));
  if (const Result<> usable = co_await Check(org); !usable) status.fault = usable.error().message;
  co_return status;
}

}  // namespace space::keys
