#include "egress/secret_sources.h"

#include <boost/url/parse.hpp>

#include "base/json.h"
#include "http/reader.h"
#include "tls/trust.h"

namespace space::egress {
namespace {

constexpr Duration kVaultPatience = 10s;

Error AboutSource(std::string field, const auto&... parts) {
  return MakeError(ErrorKind::kSchema, field, ": ", parts...).With("field", field);
}

}  // namespace

Result<VaultAddress> VaultAddress::Parse(std::string_view url) {
  const auto parsed = boost::urls::parse_uri(url);
  const bool tls = parsed && parsed->scheme_id() == boost::urls::scheme::https;
  if (!parsed || (!tls && parsed->scheme_id() != boost::urls::scheme::http) ||
      parsed->encoded_host().empty() || parsed->encoded_path().size() > 1 ||
      (parsed->has_port() && ParseInt<uint16_t>(parsed->port()).value_or(0) == 0)) {
    return MakeError(ErrorKind::kInvalid, Quote(url),
                     " is not an address such as https://vault.example.com:8200");
  }
  const uint16_t usual = tls ? 443 : 80;
  return VaultAddress{{parsed->host_address(), parsed->has_port() ? parsed->port_number() : usual},
                      tls};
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
    return AboutSource("source.name", "the server's config has no source ",
                       Quote(reference.source));
  const SecretSource& source = found->second;
  for (const std::string_view segment : Split(reference.path, '/')) {
    if (const Result<> valid = policy::CheckSecretName(segment); !valid)
      return AboutSource("source.path", valid.error().message);
  }
  if (!source.vault && reference.path.find('/') != std::string::npos)
    return AboutSource("source.path", "must be the name of a file in the source's folder");
  if (!source.vault && !reference.field.empty())
    return AboutSource("source.field", "a file has no fields");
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

// Editors add a line break, and some a byte order mark.
Async<std::string> SecretSources::ReadPlace(std::string source, std::string name) {
  const auto place = std::distance(sources_.begin(), sources_.find(source));
  CO_TRY_ASSIGN(const Fd file, co_await jails_->OpenSecret(place, std::move(name)));
  CO_TRY_ASSIGN(std::string text,
                co_await jails_->threads().Run([&] { return ReadAll(file.get(), 16 * kKiB); }));
  co_return std::string(Trim(std::string_view(text).substr(text.starts_with("\ufeff") ? 3 : 0)));
}

// "Read secret version" of the KV secrets engine, version 2.
Async<std::string> SecretSources::AskVault(const SecretSource* source, SecretReference reference) {
  const Result<std::string> token = co_await ReadPlace(reference.source, "");
  if (!token) co_return token.error().In("token_file");
  const HostPort& server = source->vault->server;
  const Deadline deadline = After(kVaultPatience);
  CO_TRY_ASSIGN(Fd fd, co_await dialer_->Connect(server.host, server.port));
  SocketStream socket(jails_->executor(), std::move(fd));
  Input encrypted(&socket, 32 * kKiB);
  tls::TlsStream secured(&encrypted);
  Stream* stream = &socket;
  if (source->vault->tls) {
    CO_TRY_ASSIGN(const Fd* roots, co_await roots_->File());
    CO_TRY_ASSIGN(tls::Context context, tls::MakeClientContext(*roots));
    CO_TRY(co_await secured.Connect(std::move(context), server.host, {}, deadline));
    stream = &secured;
  }
  CO_TRY_ASSIGN(
      const std::string request,
      http::FormatRequestHead("GET", StrCat("/v1/", source->mount, "/data/", reference.path),
                              {{"Host", server.ToString()}, {"X-Vault-Token", *token}}));
  CO_TRY(co_await stream->Write(request, kVaultPatience));
  http::ResponseReader reader(stream);
  CO_TRY_ASSIGN(const http::Head head, co_await reader.ReadHead(deadline));
  if (head.status != 200)
    co_return MakeError(ErrorKind::kUnavailable, "Vault answered ", head.status);
  CO_TRY_ASSIGN(const std::string body, co_await reader.ReadWholeBody(kMiB, deadline));
  const json::object reply = ParseJsonObject(body).value_or(json::object());
  const std::string field = reference.field.empty() ? "value" : reference.field;
  std::string value = StringAt(ObjectAt(ObjectAt(reply, "data"), "data"), field);
  if (value.empty())
    co_return MakeError(ErrorKind::kNotFound, "it has no text field ", Quote(field));
  co_return value;
}

}  // namespace space::egress
