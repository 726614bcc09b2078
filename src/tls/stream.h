// TLS 1.2 and 1.3 over another stream.
#pragma once

#include "io/input.h"
#include "tls/authority.h"

namespace space::tls {

using Context = std::shared_ptr<SSL_CTX>;
Result<Context> MakeContext();
// What a server agrees to by ALPN, where the client offers it. HTTP/2 comes first.
enum class Speaks : uint8_t { kHttp1, kHttp1AndHttp2 };
Result<Context> MakeServerContext(Speaks speaks = Speaks::kHttp1AndHttp2);

struct Identity {
  Certificate certificate;
  Key key;
  Certificate issuer;
};

class TlsStream final : public Stream {
 public:
  // Reads through `below`, which may already hold the peer's first bytes.
  explicit TlsStream(Input* below) : below_(below) {}

  // Fails with kForbidden if the peer gives up once it has been sent the certificate.
  Async<> Accept(Context context, Identity identity, Deadline deadline);
  // With the certificate that the context has, or chooses.
  Async<> Accept(Context context, Deadline deadline);
  // Verifies that the peer's certificate is for `host`. `protocols` are offered by ALPN.
  Async<> Connect(Context context, std::string host, std::vector<std::string> protocols,
                  Deadline deadline);
  // As agreed by ALPN, or empty.
  std::string_view protocol() const;
  // Whether data or a close_notify has been taken from the stream below, but not yet read.
  bool has_unread() const;

  // Many servers close without sending close_notify, so a plain close also reads as the end.
  Async<size_t> ReadSome(std::span<char> buffer, Deadline deadline) override;
  Async<> Write(std::string_view data, Duration timeout) override;
  // Sends close_notify. Call it before ShutdownWrite, which cannot wait for a write.
  Async<> SayGoodbye(Duration timeout);
  void ShutdownWrite() override { below_->stream()->ShutdownWrite(); }
  void Close() override { below_->stream()->Close(); }

 private:
  Result<> Start(const Context& context);
  Async<> Handshake(Deadline deadline);
  Async<> Flush(Duration timeout);

  Input* below_;
  std::shared_ptr<SSL> ssl_;
  // OpenSSL's writes never block: they are buffered here, and sent in one piece.
  std::string unsent_;
  std::string sending_;
  std::optional<Error> failure_;
};

}  // namespace space::tls
