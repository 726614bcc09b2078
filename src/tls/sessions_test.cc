#include "tls/sessions.h"

#include <openssl/ssl.h>
#include <sys/socket.h>

#include "base/files.h"
#include "support/clock.h"
#include "support/loop.h"
#include "tls/trust.h"

namespace space::tls {
namespace {

class SessionsTest : public testing::Test, public Loop {
 protected:
  struct Side {
    Side(const Executor& executor, Fd fd) : socket(executor, std::move(fd)) {}

    SocketStream socket;
    Input input{&socket, 64 * kKiB};
    TlsStream tls{&input};
  };

  SessionsTest() {
    Must(KeepSessions(client_));
    SSL_CTX_clear_options(server_.get(), SSL_OP_NO_TICKET);
    SSL_CTX_set_num_tickets(server_.get(), 1);
  }

  // Whether the connection resumed a session. The server would resume one for any name.
  Result<bool> Resumes(const std::string& host, const std::string& certified = "") {
    auto [near_end, far_end] = Must(MakeSocketPair(SOCK_STREAM));
    Side client(executor(), std::move(near_end));
    Side server(executor(), std::move(far_end));
    const int64_t before = SSL_CTX_sess_hits(server_.get());
    const Identity identity{Must(root_.Certify(certified.empty() ? host : certified, key_)), key_,
                            root_.certificate()};
    const auto accepted = Start(server.tls.Accept(server_, identity, kNever));
    const Result<> connected = Await(client.tls.Connect(client_, host, {}, kNever));
    if (!connected) client.tls.Close();
    std::ignore = Await(accepted);
    TRY(connected);
    server.tls.Close();
    Do(ReadToEnd(&client.tls, kKiB, kNever));  // The ticket follows the handshake.
    return SSL_CTX_sess_hits(server_.get()) > before;
  }

  const Authority root_ = Must(Authority::MakeRoot("root"));
  const Key key_ = Must(MakeKey());
  const tls::Context server_ = Must(MakeServerContext());
  const tls::Context client_ = Must(
      MakeClientContext(Must(MakeSealedFile("roots", Must(IndexRoots(root_.CertificatePem()))))));
};

TEST_F(SessionsTest, ASessionIsOnlyForTheNameThatWasVerified) {
  EXPECT_FALSE(Must(Resumes("a.test")));
  EXPECT_TRUE(Must(Resumes("a.test")));
  for (int i = 0; i < 2; ++i)
    EXPECT_THAT(Resumes("b.test", "a.test"), Fails(kUnavailable, "mismatch"));
  EXPECT_TRUE(Must(Resumes("a.test")));
}

TEST_F(SessionsTest, AServerThatDeclinesIsVerifiedAgain) {
  Must(Resumes("a.test"));
  SSL_CTX_set_options(server_.get(), SSL_OP_NO_TICKET);
  EXPECT_THAT(Resumes("a.test", "b.test"), Fails(kUnavailable, "mismatch"));
  // That failure also dropped the session.
  SSL_CTX_clear_options(server_.get(), SSL_OP_NO_TICKET);
  EXPECT_FALSE(Must(Resumes("a.test")));
}

TEST_F(SessionsTest, ResumingDoesNotPutOffTheNextVerification) {
  StoppedClock clock;
  Must(Resumes("a.test"));
  clock.Advance(9min);
  EXPECT_TRUE(Must(Resumes("a.test")));
  clock.Advance(2min);
  EXPECT_FALSE(Must(Resumes("a.test")));
}

TEST_F(SessionsTest, Tls12IsNotResumedBecauseItWouldSkipTheKeyExchange) {
  SSL_CTX_set_max_proto_version(server_.get(), TLS1_2_VERSION);
  SSL_CTX_set_session_cache_mode(server_.get(), SSL_SESS_CACHE_SERVER);
  Must(Resumes("a.test"));
  EXPECT_FALSE(Must(Resumes("a.test")));
}

TEST_F(SessionsTest, OnlyTheNewestAreKept) {
  for (int i = 0; i <= 32; ++i) Must(Resumes(StrCat('n', i, ".test")));
  EXPECT_TRUE(Must(Resumes("n1.test")));
  EXPECT_FALSE(Must(Resumes("n0.test")));
}

}  // namespace
}  // namespace space::tls
