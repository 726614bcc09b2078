#include "tls/sessions.h"

#include <openssl/ssl.h>

#include <algorithm>

namespace space::tls {
namespace {

constexpr size_t kMostSessions = 32;
constexpr Duration kSessionLifetime = 10min;

// OpenSSL spoils a session that has been used, or whose connection was cut. So it gets only copies.
std::shared_ptr<SSL_SESSION> CopyOf(const SSL_SESSION* session) {
  return {SSL_SESSION_dup(session), SSL_SESSION_free};
}

struct KeptSession {
  std::shared_ptr<SSL_SESSION> session;
  Deadline end;
};
using KeptSessions = std::map<std::string, KeptSession, std::less<>>;

int SessionsIndex() {
  static const int kIndex =
      SSL_CTX_get_ex_new_index(0, nullptr, nullptr, nullptr,
                               // NOLINTNEXTLINE(google-runtime-int)
                               [](void*, void* kept, CRYPTO_EX_DATA*, int, long, void*) {
                                 delete static_cast<KeptSessions*>(kept);
                               });
  return kIndex;
}

// When the sessions of a connection end. A server must not renew them by sending a late ticket.
int EndIndex() {
  static const int kIndex = SSL_get_ex_new_index(0, nullptr, nullptr, nullptr,
                                                 // NOLINTNEXTLINE(google-runtime-int)
                                                 [](void*, void* end, CRYPTO_EX_DATA*, int, long,
                                                    void*) { delete static_cast<Deadline*>(end); });
  return kIndex;
}

KeptSessions* SessionsOf(const SSL* ssl) {
  return static_cast<KeptSessions*>(SSL_CTX_get_ex_data(SSL_get_SSL_CTX(ssl), SessionsIndex()));
}

int KeepSession(SSL* ssl, SSL_SESSION* session) {
  const char* name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
  const auto* end = static_cast<const Deadline*>(SSL_get_ex_data(ssl, EndIndex()));
  if (name == nullptr || end == nullptr || SSL_version(ssl) < TLS1_3_VERSION ||
      SSL_session_reused(ssl) == 1)
    return 0;
  KeptSessions& kept = *SessionsOf(ssl);
  kept[name] = {CopyOf(session), *end};
  if (kept.size() > kMostSessions)
    kept.erase(
        std::ranges::min_element(kept, {}, [](const auto& each) { return each.second.end; }));
  return 0;  // OpenSSL still owns `session`.
}

}  // namespace

Result<> KeepSessions(const Context& context) {
  auto kept = std::make_unique<KeptSessions>();
  if (SSL_CTX_set_ex_data(context.get(), SessionsIndex(), kept.get()) != 1)
    return LibraryError("keeping TLS sessions");
  std::ignore = kept.release();
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
  SSL_CTX_sess_set_new_cb(context.get(), KeepSession);
  return Ok();
}

void OfferSession(SSL* ssl) {
  const KeptSessions* kept = SessionsOf(ssl);
  const char* name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
  if (kept == nullptr || name == nullptr) return;
  auto end = std::make_unique<Deadline>(After(kSessionLifetime));
  if (SSL_set_ex_data(ssl, EndIndex(), end.get()) == 1) std::ignore = end.release();
  if (const auto found = kept->find(name); found != kept->end() && !Passed(found->second.end))
    SSL_set_session(ssl, CopyOf(found->second.session.get()).get());
}

void ForgetSession(const SSL* ssl) {
  KeptSessions* kept = SessionsOf(ssl);
  const char* name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
  if (kept != nullptr && name != nullptr) kept->erase(name);
}

}  // namespace space::tls
