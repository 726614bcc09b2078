// The server's side of TLS for the API. It speaks HTTP/1.1 only. An acceptor touches files only
// while it is made, so it keeps working after the process has been confined.
#pragma once

#include <vector>

#include "tls/issuer.h"

namespace space::tls {

// A TlsStream that owns its underlying stream.
class AcceptedStream final : public Stream {
 public:
  explicit AcceptedStream(std::shared_ptr<Stream> below);

  Async<size_t> ReadSome(std::span<char> buffer, Deadline deadline) override {
    return tls_.ReadSome(buffer, deadline);
  }
  Async<> Write(std::string_view data, Duration timeout) override {
    return tls_.Write(data, timeout);
  }
  Async<> SayGoodbye(Duration timeout) { return tls_.SayGoodbye(timeout); }
  void ShutdownWrite() override { tls_.ShutdownWrite(); }
  void Close() override { tls_.Close(); }

 private:
  friend class Acceptor;
  friend class Mutual;

  std::shared_ptr<Stream> below_;
  Input input_;
  TlsStream tls_{&input_};
};

class Acceptor {
 public:
  // `chain` starts with the server's own certificate. The key has no passphrase.
  static Result<std::shared_ptr<Acceptor>> FromPem(std::string_view chain, std::string_view key);
  // Issues a certificate for whichever name a client asks for, if that is one of `domains` or under
  // one: clients take no wildcard for a domain of one label, such as localhost. The root is made if
  // `key_path` is missing, and what clients must trust is written to `certificate_path`.
  static Result<std::shared_ptr<Acceptor>> WithOwnRoot(const std::string& key_path,
                                                       const std::string& certificate_path,
                                                       std::vector<std::string> domains);
  // The same with an existing root. It touches no file.
  static Result<std::shared_ptr<Acceptor>> WithRoot(Authority root,
                                                    std::vector<std::string> domains);

  Acceptor() = default;
  Acceptor(const Acceptor&) = delete;
  Acceptor& operator=(const Acceptor&) = delete;

  Async<std::shared_ptr<AcceptedStream>> Accept(std::shared_ptr<Stream> below, Deadline deadline);

 private:
  friend class Mutual;

  static Result<std::shared_ptr<Acceptor>> Make();
  bool Present(SSL* ssl);

  Context context_;
  Issuer issuer_;
  std::vector<std::string> domains_;
};

}  // namespace space::tls
