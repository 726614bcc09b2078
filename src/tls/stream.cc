#include "tls/stream.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/units.h"
#include "tls/sessions.h"

namespace space::tls {
namespace {

constexpr size_t kWriteBatch = 128 * kKiB;
// Bounds the replies that a peer can provoke while we only read. They go out with the next write.
constexpr size_t kMaxUnsent = 4 * kWriteBatch;

template <Speaks kSpeaks>
int ChooseProtocol(SSL* /*ssl*/, const unsigned char** chosen, unsigned char* size,
                   const unsigned char* offered, unsigned offered_size, void* /*unused*/) {
  constexpr std::string_view kOurs =
      kSpeaks == Speaks::kHttp1 ? "\x08http/1.1" : "\x02h2\x08http/1.1";
  const int found = SSL_select_next_proto(const_cast<unsigned char**>(chosen), size,
                                          reinterpret_cast<const unsigned char*>(kOurs.data()),
                                          kOurs.size(), offered, offered_size);
  return found == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

}  // namespace

Result<Context> MakeContext() {
  const Context context(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  if (!context || SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION) != 1)
    return LibraryError("setting up TLS");
  SSL_CTX_set_security_level(context.get(), 2);
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_read_ahead(context.get(), 1);
  // AES-128 first, as browsers have it: it is the fastest.
  SSL_CTX_set_ciphersuites(context.get(),
                           "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:"
                           "TLS_CHACHA20_POLY1305_SHA256");
  return context;
}

Result<Context> MakeServerContext(Speaks speaks) {
  TRY_ASSIGN(Context context, MakeContext());
  SSL_CTX_set_num_tickets(context.get(), 0);
  // Use our order, as OpenSSL clients list AES-256 first. Clients without fast AES get ChaCha20.
  SSL_CTX_set_options(context.get(), SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
  SSL_CTX_set_alpn_select_cb(context.get(),
                             speaks == Speaks::kHttp1 ? ChooseProtocol<Speaks::kHttp1>
                                                      : ChooseProtocol<Speaks::kHttp1AndHttp2>,
                             nullptr);
  return context;
}

Result<> TlsStream::Start(const Context& context) {
  static BIO_METHOD* const kMethod = [] {
    BIO_METHOD* method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "stream");
    BIO_meth_set_read_ex(method, [](BIO* bio, char* out, size_t room, size_t* count) {
      Input* input = static_cast<TlsStream*>(BIO_get_data(bio))->below_;
      *count = input->view().copy(out, room);
      input->Consume(*count);
      BIO_clear_retry_flags(bio);
      if (*count == 0) BIO_set_retry_read(bio);
      return *count > 0 ? 1 : 0;
    });
    BIO_meth_set_write_ex(method, [](BIO* bio, const char* data, size_t size, size_t* count) {
      std::string& unsent = static_cast<TlsStream*>(BIO_get_data(bio))->unsent_;
      BIO_clear_retry_flags(bio);
      *count = unsent.size() < kMaxUnsent ? size : 0;
      unsent.append(data, *count);
      return *count > 0 ? 1 : 0;
    });
    BIO_meth_set_ctrl(method, [](BIO*, int command, int64_t, void*) -> int64_t {
      return command == BIO_CTRL_FLUSH ? 1 : 0;
    });
    return method;
  }();
  ssl_.reset(SSL_new(context.get()), SSL_free);
  BIO* bio = ssl_ ? BIO_new(kMethod) : nullptr;
  if (bio == nullptr) return LibraryError("starting TLS");
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl_.get(), bio, bio);
  return Ok();
}

Async<> TlsStream::Accept(Context context, Identity identity, Deadline deadline) {
  CO_TRY(Start(context));
  if (SSL_use_cert_and_key(ssl_.get(), identity.certificate.get(), identity.key.get(), nullptr,
                           1) != 1 ||
      SSL_add1_chain_cert(ssl_.get(), identity.issuer.get()) != 1) {
    co_return LibraryError("using a certificate");
  }
  SSL_set_accept_state(ssl_.get());
  const Result<> done = co_await Handshake(deadline);
  // A signature is chosen only once the peer's hello has been accepted. Clients that then refuse
  // the certificate send one of several alerts, or just close.
  int digest = 0;
  if (!done && !Passed(deadline) && SSL_get_signature_nid(ssl_.get(), &digest) == 1)
    co_return done.error().As(ErrorKind::kForbidden);
  co_return done;
}

Async<> TlsStream::Accept(Context context, Deadline deadline) {
  CO_TRY(Start(context));
  SSL_set_accept_state(ssl_.get());
  co_return co_await Handshake(deadline);
}

Async<> TlsStream::Connect(Context context, std::string host, std::vector<std::string> protocols,
                           Deadline deadline) {
  CO_TRY(Start(context));
  SSL* ssl = ssl_.get();
  std::string offer;
  for (const std::string& each : protocols) offer += StrCat(static_cast<char>(each.size()), each);
  SSL_set_hostflags(ssl,
                    X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
  const bool is_address = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host.c_str()) == 1;
  if (host.empty() ||
      (!is_address && (SSL_set1_host(ssl, host.c_str()) != 1 ||
                       SSL_set_tlsext_host_name(ssl, host.c_str()) != 1)) ||
      SSL_set_alpn_protos(ssl, reinterpret_cast<const unsigned char*>(offer.data()),
                          offer.size()) != 0) {
    co_return LibraryError("naming the server");
  }
  SSL_set_connect_state(ssl);
  OfferSession(ssl);
  const Result<> done = co_await Handshake(deadline);
  if (!done) ForgetSession(ssl);
  if (const int64_t fault = SSL_get_verify_result(ssl); fault != X509_V_OK) {
    co_return MakeError(ErrorKind::kUnavailable,
                        "its certificate is not trusted: ", X509_verify_cert_error_string(fault));
  }
  co_return done;
}

Async<> TlsStream::Handshake(Deadline deadline) {
  for (;;) {
    ERR_clear_error();
    const int status = SSL_get_error(ssl_.get(), SSL_do_handshake(ssl_.get()));
    if (status != SSL_ERROR_NONE && status != SSL_ERROR_WANT_READ)
      failure_ = LibraryError("the TLS handshake").As(ErrorKind::kUnavailable);
    const Result<> sent = co_await Flush(10s);
    if (failure_) co_return *failure_;
    if (!sent || status == SSL_ERROR_NONE) co_return sent;
    CO_TRY(co_await below_->Fill(deadline));
    if (below_->ended())
      co_return MakeError(ErrorKind::kUnavailable, "the peer closed during the TLS handshake");
  }
}

std::string_view TlsStream::protocol() const {
  const unsigned char* name = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(ssl_.get(), &name, &size);
  return {reinterpret_cast<const char*>(name), size};
}

bool TlsStream::has_unread() const {
  return failure_ || SSL_has_pending(ssl_.get()) == 1 || SSL_get_shutdown(ssl_.get()) != 0;
}

Async<size_t> TlsStream::ReadSome(std::span<char> buffer, Deadline deadline) {
  for (;;) {
    size_t total = 0;
    while (!failure_ && total < buffer.size() &&
           (!below_->view().empty() || SSL_has_pending(ssl_.get()) == 1)) {
      size_t count = 0;
      if (SSL_read_ex(ssl_.get(), buffer.data() + total, buffer.size() - total, &count) == 1) {
        total += count;
        continue;
      }
      const int status = SSL_get_error(ssl_.get(), 0);
      if (status != SSL_ERROR_WANT_READ && status != SSL_ERROR_ZERO_RETURN)
        failure_ = LibraryError("reading TLS").As(ErrorKind::kUnavailable);
      break;
    }
    if (total > 0) co_return total;
    if (failure_) co_return *failure_;
    if (below_->ended() || (SSL_get_shutdown(ssl_.get()) & SSL_RECEIVED_SHUTDOWN) != 0) co_return 0;
    CO_TRY(co_await below_->Fill(deadline));
  }
}

Async<> TlsStream::Write(std::string_view data, Duration timeout) {
  while (!data.empty()) {
    if (failure_) co_return *failure_;
    size_t count = 0;
    if (SSL_write_ex(ssl_.get(), data.data(), std::min(data.size(), kWriteBatch), &count) != 1)
      co_return LibraryError("writing TLS").As(ErrorKind::kUnavailable);
    data.remove_prefix(count);
    CO_TRY(co_await Flush(timeout));
  }
  co_return Ok();
}

Async<> TlsStream::SayGoodbye(Duration timeout) {
  if (!failure_) SSL_shutdown(ssl_.get());
  ERR_clear_error();
  return Flush(timeout);
}

// A reader may add to unsent_ while this waits.
Async<> TlsStream::Flush(Duration timeout) {
  sending_.clear();
  sending_.swap(unsent_);
  return below_->stream()->Write(sending_, timeout);
}

}  // namespace space::tls
