#include "tls/acceptor.h"

#include <openssl/pem.h>
#include <sys/socket.h>

#include "support/loop.h"
#include "support/temp_dir.h"
#include "tls/trust.h"

namespace space::tls {
namespace {

std::string PemOf(const std::function<void(BIO*)>& write) {
  const std::shared_ptr<BIO> out(BIO_new(BIO_s_mem()), BIO_free);
  write(out.get());
  char* text = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(out.get(), &text));
  return {text, size};
}

std::string PemOf(const Key& key) {
  return PemOf([&](BIO* out) {
    PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

class AcceptorTest : public testing::Test, public Loop {
 protected:
  std::shared_ptr<Acceptor> WithOwnRoot() {
    return Must(Acceptor::WithOwnRoot(directory_ / "key", directory_ / "root",
                                      {"localhost", "Example.test"}));
  }

  // Returns the agreed protocol, once a message has crossed.
  Result<std::string> Visit(Acceptor* acceptor, const std::string& trusted_pem,
                            const std::string& host) {
    auto [near_end, far_end] = Must(MakeSocketPair(SOCK_STREAM));
    const auto accepted = Start(
        acceptor->Accept(std::make_shared<SocketStream>(executor(), std::move(far_end)), kNever));
    SocketStream socket(executor(), std::move(near_end));
    Input input(&socket, 64 * kKiB);
    TlsStream client(&input);
    const Fd roots = Must(MakeSealedFile("roots", Must(IndexRoots(trusted_pem))));
    const Result<> connected =
        Await(client.Connect(Must(MakeClientContext(roots)), host, {"h2", "http/1.1"}, kNever));
    if (!connected) client.Close();
    const Result<std::shared_ptr<AcceptedStream>> server = Await(accepted);
    TRY(connected);
    Do(Must(server)->Write("hello", kLongEnough));
    Do(Must(server)->SayGoodbye(kLongEnough));
    EXPECT_EQ(Do(ReadToEnd(&client, kKiB, kNever)), "hello");
    return std::string(client.protocol());
  }

  TempDir directory_;
};

TEST_F(AcceptorTest, IssuesOnlyForItsOwnDomains) {
  const std::shared_ptr<Acceptor> acceptor = WithOwnRoot();
  const std::string root = Must(ReadFile(directory_ / "root"));
  EXPECT_THAT(root, testing::Not(testing::HasSubstr("PRIVATE")));
  for (const char* host : {"localhost", "49983-abc.localhost", "API.example.test"})
    EXPECT_EQ(Must(Visit(acceptor.get(), root, host)), "http/1.1") << host;
  for (const char* host : {"other.test", "notexample.test", "a,b.localhost", "127.0.0.1"})
    EXPECT_THAT(Visit(acceptor.get(), root, host), Fails(kUnavailable, "mismatch")) << host;
}

TEST_F(AcceptorTest, KeepsItsRootAndNeedsNoFileLater) {
  WithOwnRoot();
  const std::string root = Must(ReadFile(directory_ / "root"));
  const std::shared_ptr<Acceptor> restarted = WithOwnRoot();
  Must(RemoveTree(directory_.path()));
  EXPECT_THAT(Visit(restarted.get(), root, "api.localhost"), IsOk());
}

TEST_F(AcceptorTest, PresentsAnOperatorsChainAndRefusesABrokenOne) {
  const Authority root = Must(Authority::MakeRoot("root"));
  const Authority issuer = Must(root.Delegate("issuer"));
  const Key key = Must(MakeKey());
  const Certificate own = Must(issuer.Certify("*.example.test", key));
  const std::string chain =
      PemOf([&](BIO* out) { PEM_write_bio_X509(out, own.get()); }) + issuer.CertificatePem();
  const std::shared_ptr<Acceptor> acceptor = Must(Acceptor::FromPem(chain, PemOf(key)));
  EXPECT_THAT(Visit(acceptor.get(), root.CertificatePem(), "api.example.test"), IsOk());

  EXPECT_THAT(Acceptor::FromPem("", PemOf(key)), Fails(kInvalid, "certificate"));
  EXPECT_THAT(Acceptor::FromPem(chain.substr(0, chain.size() - 60), PemOf(key)),
              Fails(kInvalid, "chain"));
  EXPECT_THAT(Acceptor::FromPem(chain, chain), Fails(kInvalid, "reading the TLS key"));
  EXPECT_THAT(Acceptor::FromPem(chain, PemOf(Must(MakeKey()))), Fails(kInvalid, "is not that of"));
}

}  // namespace
}  // namespace space::tls
