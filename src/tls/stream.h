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

  Async<> Accept(Context context, Identity identity, Deadline deadline);
  // With the certificate that the context has, or chooses.
  Async<> Accept(Context context, Deadline deadline);
  // Verifies that the peer's certificate is for `host`. `protocols` are offered by ALPN.
  Async<> Connect(Context context, std::string host, std::vector<std::string> protocols,
                  Deadline deadline);
  // As agreed by ALPN, or empty.
  std::string_view protocol() const;
  // Bytes or a goodbye have been taken from below, and not yet read.
  bool has_unread() const;

  // Many servers close without a goodbye, so that reads as the end too.
  Async<size_t> ReadSome(std::span<char> buffer, Deadline deadline) override;
  Async<> Write(std::string_view data, Duration timeout) override;
  // Comes before ShutdownWrite, which cannot wait for room.
  Async<> SayGoodbye(Duration timeout);
  void ShutdownWrite() override { below_->stream()->ShutdownWrite(); }
  void Close() override { below_->stream()->Close(); }

 private:
  Result<> Start(const Context& context);
  Async<> Handshake(Deadline deadline);
  Async<> Flush(Duration timeout);

  Input* below_;
  std::shared_ptr<SSL> ssl_;
  // OpenSSL's writes never wait: they gather here, and leave in one piece.
  std::string unsent_;
  std::string sending_;
  std::optional<Error> failure_;
};

}  // namespace space::tls
