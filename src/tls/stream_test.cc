// Authorities, trusted roots and streams, which only show what they are worth together.
#include "tls/stream.h"

#include <openssl/x509v3.h>
#include <sys/socket.h>

#include "base/files.h"
#include "support/loop.h"
#include "tls/trust.h"

namespace space::tls {
namespace {

// As the strictest clients do. `chain` starts with the server's own.
int Verify(const Authority& root, const std::vector<Certificate>& chain, const std::string& host) {
  const std::shared_ptr<X509_STORE> store(X509_STORE_new(), X509_STORE_free);
  X509_STORE_add_cert(store.get(), root.certificate().get());
  const std::shared_ptr<STACK_OF(X509)> others(sk_X509_new_null(),
                                               [](auto* stack) { sk_X509_free(stack); });
  for (const Certificate& each : chain) sk_X509_push(others.get(), each.get());
  const std::shared_ptr<X509_STORE_CTX> context(X509_STORE_CTX_new(), X509_STORE_CTX_free);
  X509_STORE_CTX_init(context.get(), store.get(), chain.front().get(), others.get());
  X509_STORE_CTX_set_flags(context.get(), X509_V_FLAG_X509_STRICT);
  X509_STORE_CTX_set_purpose(context.get(), X509_PURPOSE_SSL_SERVER);
  X509_VERIFY_PARAM_set1_host(X509_STORE_CTX_get0_param(context.get()), host.c_str(), 0);
  X509_verify_cert(context.get());
  return X509_STORE_CTX_get_error(context.get());
}

struct End {
  End(const Executor& executor, Fd fd) : socket(executor, std::move(fd)) {}

  SocketStream socket;
  Input input{&socket, 64 * kKiB};
  TlsStream tls{&input};
};

class TlsTest : public testing::Test, public Loop {
 protected:
  // With a server that has a certificate for a.test.
  Result<> Connect(const std::string& trusted_pem, const std::string& host,
                   std::vector<std::string> protocols = {}) {
    auto [near_end, far_end] = Must(MakeSocketPair(SOCK_STREAM));
    client_.emplace(executor(), std::move(near_end));
    server_.emplace(executor(), std::move(far_end));
    const Fd roots =
        Must(MakeSealedFile("roots", trusted_pem.empty() ? "" : Must(IndexRoots(trusted_pem))));
    const Identity identity{Must(delegate_.Certify("a.test", key_)), key_, delegate_.certificate()};
    const auto accepted = Start(server_->tls.Accept(Must(MakeServerContext()), identity, kNever));
    Result<> connected = Await(
        client_->tls.Connect(Must(MakeClientContext(roots)), host, std::move(protocols), kNever));
    if (!connected) client_->tls.Close();
    const Result<> served = Await(accepted);
    EXPECT_EQ(served.has_value(), connected.has_value());
    refused_ = !served && served.error().kind == ErrorKind::kForbidden;
    return connected;
  }

  const Authority root_ = Must(Authority::MakeRoot("root"));
  const Authority delegate_ = Must(Authority::FromPem(Must(root_.Delegate("delegate")).ToPem()));
  const Key key_ = Must(MakeKey());
  std::optional<End> client_;
  std::optional<End> server_;
  bool refused_ = false;  // As the server saw it.
};

TEST_F(TlsTest, AServerTellsARefusedCertificateFromOtherFailures) {
  EXPECT_FALSE(Connect("", "a.test"));
  EXPECT_TRUE(refused_);
  // With no name, the client closes before its hello.
  EXPECT_FALSE(Connect(root_.CertificatePem(), ""));
  EXPECT_FALSE(refused_);
}

TEST_F(TlsTest, AChainVerifiesStrictly) {
  const std::string longer_than_a_common_name = StrCat(std::string(63, 'a'), ".b.test");
  for (const std::string& host : {std::string("a.test"), longer_than_a_common_name}) {
    const std::vector chain = {Must(delegate_.Certify(host, key_)), delegate_.certificate()};
    EXPECT_EQ(Verify(root_, chain, host), X509_V_OK);
    EXPECT_EQ(Verify(root_, chain, "b.test"), X509_V_ERR_HOSTNAME_MISMATCH);
  }
  EXPECT_THAT(delegate_.Certify("a.test,DNS:b.test", key_), Fails(kInvalid));
}

TEST_F(TlsTest, ADelegateCannotDelegate) {
  const Authority third = Must(delegate_.Delegate("third"));
  const Certificate server = Must(third.Certify("a.test", key_));
  EXPECT_EQ(Verify(root_, {server, third.certificate(), delegate_.certificate()}, "a.test"),
            X509_V_ERR_PATH_LENGTH_EXCEEDED);
}

TEST_F(TlsTest, ACertificateGivesNoKeyAway) {
  EXPECT_THAT(root_.CertificatePem(), testing::Not(testing::HasSubstr("PRIVATE")));
  EXPECT_FALSE(Authority::FromPem(root_.CertificatePem()));
}

TEST_F(TlsTest, AClientFindsItsRootAmongOthersOfTheSameName) {
  const std::string namesake = Must(Authority::MakeRoot("root")).CertificatePem();
  EXPECT_THAT(Connect(namesake + root_.CertificatePem() + namesake, "a.test"), IsOk());
  EXPECT_THAT(Connect(namesake, "a.test"), Fails(kUnavailable, "not trusted"));
  EXPECT_THAT(Connect("", "a.test"), Fails(kUnavailable, "not trusted"));
}

TEST_F(TlsTest, AClientRefusesAnotherName) {
  for (const char* host : {"b.test", "b.a.test", "192.0.2.1"})
    EXPECT_THAT(Connect(root_.CertificatePem(), host), Fails(kUnavailable, "mismatch")) << host;
  EXPECT_FALSE(Connect(root_.CertificatePem(), ""));
}

TEST_F(TlsTest, AServerPrefersHttp2) {
  Must(Connect(root_.CertificatePem(), "a.test", {"http/1.1", "h2"}));
  EXPECT_EQ(client_->tls.protocol(), "h2");
  Must(Connect(root_.CertificatePem(), "a.test", {"imap"}));
  EXPECT_EQ(server_->tls.protocol(), "");
}

TEST_F(TlsTest, EachDirectionEndsByItself) {
  Must(Connect(root_.CertificatePem(), "a.test"));
  std::string data;
  for (int i = 0; data.size() < kMiB; ++i) data += StrCat(i, ' ');
  for (const auto& [from, to] :
       {std::pair{&client_->tls, &server_->tls}, std::pair{&server_->tls, &client_->tls}}) {
    const auto received = Start(ReadToEnd(to, 2 * kMiB, kNever));
    Do(from->Write(data, kLongEnough));
    Do(from->SayGoodbye(kLongEnough));
    EXPECT_TRUE(Must(Await(received)) == data);
  }
}

TEST_F(TlsTest, AForgedRecordIsAnError) {
  Must(Connect(root_.CertificatePem(), "a.test"));
  Do(client_->socket.Write(StrCat("\x17\3\3", '\0', ' ', std::string(32, 'x')), kLongEnough));
  EXPECT_THAT(Await(ReadToEnd(&server_->tls, kKiB, kNever)), Fails(kUnavailable));
}

TEST_F(TlsTest, AnIndexTakesAnyEditorsFileButNothingBroken) {
  const std::string pem = root_.CertificatePem();
  std::string crlf;
  for (const std::string_view line : Split(pem, '\n')) crlf += StrCat(line, "\r\n");
  for (const std::string& text : {crlf, "\xef\xbb\xbf" + crlf, "# Our root\n" + pem})
    EXPECT_EQ(Must(IndexRoots(text)), Must(IndexRoots(pem)));
  EXPECT_THAT(IndexRoots(""), Fails(kInvalid, "no PEM certificate"));
  EXPECT_THAT(IndexRoots(pem + pem.substr(0, 200)), Fails(kInvalid, "damaged"));
}

}  // namespace
}  // namespace space::tls
