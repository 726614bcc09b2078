#include "tls/mutual.h"

#include <openssl/ssl.h>
#include <openssl/x509v3.h>

namespace space::tls {

Result<std::unique_ptr<Mutual>> Mutual::Make(Authority root, std::string name) {
  auto mutual = std::make_unique<Mutual>();
  mutual->name_ = std::move(name);
  const Certificate trusted = root.certificate();
  TRY_ASSIGN(mutual->issuer_, Issuer::Make(std::move(root), 1));
  TRY_ASSIGN(mutual->context_, MakeContext());
  SSL_CTX* context = mutual->context_.get();
  // An Authority issues only server certificates, so accept one of those from a client too.
  if (SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) != 1 ||
      X509_STORE_add_cert(SSL_CTX_get_cert_store(context), trusted.get()) != 1 ||
      SSL_CTX_set_purpose(context, X509_PURPOSE_SSL_SERVER) != 1) {
    return LibraryError("setting up mutual TLS");
  }
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  SSL_CTX_set_verify_depth(context, 0);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
  SSL_CTX_set_cert_cb(
      context,
      [](SSL* ssl, void* self) {
        auto* owner = static_cast<Mutual*>(self);
        return owner->issuer_.Present(ssl, owner->name_) ? 1 : 0;
      },
      mutual.get());
  return mutual;
}

std::shared_ptr<Acceptor> Mutual::MakeAcceptor() const {
  auto acceptor = std::make_shared<Acceptor>();
  acceptor->context_ = context_;
  return acceptor;
}

Async<std::shared_ptr<AcceptedStream>> Mutual::Connect(std::shared_ptr<Stream> below,
                                                       std::string name, Deadline deadline) {
  const auto stream = std::make_shared<AcceptedStream>(std::move(below));
  CO_TRY(co_await stream->tls_.Connect(context_, std::move(name), {}, deadline));
  co_return stream;
}

}  // namespace space::tls
