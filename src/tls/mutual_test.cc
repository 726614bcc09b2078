#include "tls/mutual.h"

#include <openssl/ssl.h>
#include <sys/socket.h>

#include "support/loop.h"

namespace space::tls {
namespace {

// Whether a member admits a client that trusts anyone, and has a certificate from `issuer`, if any.
bool Admits(const Authority& root, const Authority* issuer) {
  Loop loop;
  const auto member = Must(Mutual::Make(root, "server.test"));
  const std::shared_ptr<Acceptor> acceptor = member->MakeAcceptor();
  auto [near_end, far_end] = Must(MakeSocketPair(SOCK_STREAM));
  const auto accepted = loop.Start(acceptor->Accept(
      std::make_shared<SocketStream>(loop.executor(), std::move(far_end)), kNever));

  const Context context = Must(MakeContext());
  if (issuer != nullptr) {
    const Key key = Must(MakeKey());
    SSL_CTX_use_certificate(context.get(), Must(issuer->Certify("client.test", key)).get());
    SSL_CTX_use_PrivateKey(context.get(), key.get());
    if (issuer != &root) SSL_CTX_add1_chain_cert(context.get(), issuer->certificate().get());
  }
  SocketStream socket(loop.executor(), std::move(near_end));
  Input input(&socket, 64 * 1024);
  TlsStream client(&input);
  std::ignore = loop.Await(client.Connect(context, "server.test", {}, kNever));
  return loop.Await(accepted).has_value();
}

TEST(Mutual, AdmitsOnlyWhatItsRootSignedItself) {
  const Authority root = Must(Authority::MakeRoot("root"));
  const Authority other = Must(Authority::MakeRoot("root"));
  const Authority delegate = Must(root.Delegate("delegate"));
  EXPECT_TRUE(Admits(root, &root));
  EXPECT_FALSE(Admits(root, nullptr));
  EXPECT_FALSE(Admits(root, &other));
  EXPECT_FALSE(Admits(root, &delegate));
}

}  // namespace
}  // namespace space::tls
