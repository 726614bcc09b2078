#include "tls/acceptor.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <algorithm>

#include "base/files.h"

namespace space::tls {
namespace {

constexpr size_t kInputBytes = 64 * kKiB;
constexpr size_t kKeptCertificates = 1024;

// Without this callback, OpenSSL would prompt on the terminal for a key's passphrase.
int NoPassphrase(char* /*out*/, int /*size*/, int /*writing*/, void* /*unused*/) { return -1; }

Error Unusable(std::string_view what) { return LibraryError(what).As(ErrorKind::kInvalid); }

Result<> UseChain(SSL_CTX* context, std::string_view pem) {
  const std::shared_ptr<BIO> in = ReadFrom(pem);
  const auto next = [&in] {
    return Certificate(PEM_read_bio_X509(in.get(), nullptr, NoPassphrase, nullptr), X509_free);
  };
  const Certificate own = next();
  if (!own || SSL_CTX_use_certificate(context, own.get()) != 1)
    return Unusable("reading the TLS certificate");
  while (const Certificate issuer = next()) {
    if (SSL_CTX_add1_chain_cert(context, issuer.get()) != 1)
      return Unusable("using the TLS certificate's chain");
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
    return Unusable("reading the TLS certificate's chain");
  ERR_clear_error();
  return Ok();
}

bool IsHostName(std::string_view name) {
  return name.size() <= 253 && std::ranges::all_of(Split(name, '.'), [](std::string_view label) {
           return !label.empty() &&
                  label.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == label.npos;
         });
}

}  // namespace

AcceptedStream::AcceptedStream(std::shared_ptr<Stream> below)
    : below_(std::move(below)), input_(below_.get(), kInputBytes) {}

Result<std::shared_ptr<Acceptor>> Acceptor::Make() {
  auto acceptor = std::make_shared<Acceptor>();
  TRY_ASSIGN(acceptor->context_, MakeServerContext(Speaks::kHttp1));
  // Most connections are idle most of the time.
  SSL_CTX_set_mode(acceptor->context_.get(), SSL_MODE_RELEASE_BUFFERS);
  return acceptor;
}

Result<std::shared_ptr<Acceptor>> Acceptor::FromPem(std::string_view chain, std::string_view key) {
  TRY_ASSIGN(std::shared_ptr<Acceptor> acceptor, Make());
  SSL_CTX* context = acceptor->context_.get();
  TRY(UseChain(context, chain));
  const Key parsed(PEM_read_bio_PrivateKey(ReadFrom(key).get(), nullptr, NoPassphrase, nullptr),
                   EVP_PKEY_free);
  if (!parsed) return Unusable("reading the TLS key, which must be PEM with no passphrase");
  if (SSL_CTX_use_PrivateKey(context, parsed.get()) != 1 || SSL_CTX_check_private_key(context) != 1)
    return Unusable("the TLS key is not that of the first certificate");
  return acceptor;
}

Result<std::shared_ptr<Acceptor>> Acceptor::WithOwnRoot(const std::string& key_path,
                                                        const std::string& certificate_path,
                                                        std::vector<std::string> domains) {
  TRY_ASSIGN(Authority root, Authority::ReadOrMakeRoot(key_path, "space server root"));
  if (const std::string pem = root.CertificatePem();
      ReadFile(certificate_path).value_or("") != pem) {
    TRY(ReplaceFile(certificate_path, pem, 0644));
  }
  return WithRoot(std::move(root), std::move(domains));
}

Result<std::shared_ptr<Acceptor>> Acceptor::WithRoot(Authority root,
                                                     std::vector<std::string> domains) {
  if (domains.empty()) return MakeError(ErrorKind::kInvalid, "TLS needs a domain");
  TRY_ASSIGN(std::shared_ptr<Acceptor> acceptor, Make());
  TRY_ASSIGN(acceptor->issuer_, Issuer::Make(std::move(root), kKeptCertificates));
  for (std::string& domain : domains) domain = ToLower(domain);
  acceptor->domains_ = std::move(domains);
  SSL_CTX_set_cert_cb(
      acceptor->context_.get(),
      [](SSL* ssl, void* self) { return static_cast<Acceptor*>(self)->Present(ssl) ? 1 : 0; },
      acceptor.get());
  return acceptor;
}

// A client that asks for any other name gets the first domain's certificate, so that it can report
// the mismatch.
bool Acceptor::Present(SSL* ssl) {
  const char* asked = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
  const std::string host = ToLower(asked != nullptr ? asked : "");
  const bool ours = IsHostName(host) && std::ranges::any_of(domains_, [&](const auto& domain) {
                      return host == domain || host.ends_with('.' + domain);
                    });
  return issuer_.Present(ssl, ours ? host : domains_.front());
}

Async<std::shared_ptr<AcceptedStream>> Acceptor::Accept(std::shared_ptr<Stream> below,
                                                        Deadline deadline) {
  const auto stream = std::make_shared<AcceptedStream>(std::move(below));
  CO_TRY(co_await stream->tls_.Accept(context_, deadline));
  co_return stream;
}

}  // namespace space::tls
