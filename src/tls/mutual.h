// TLS 1.3 between processes that share one root. Each side proves that it holds a certificate
// which that root signed itself, and the side that connects also checks the other's name.
#pragma once

#include "tls/acceptor.h"

namespace space::tls {

class Mutual {
 public:
  // It issues its own certificate for `name`, and renews it each day.
  static Result<std::unique_ptr<Mutual>> Make(Authority root, std::string name);

  Mutual() = default;
  Mutual(const Mutual&) = delete;
  Mutual& operator=(const Mutual&) = delete;

  // The Mutual must outlive the acceptor.
  std::shared_ptr<Acceptor> MakeAcceptor() const;
  Async<std::shared_ptr<AcceptedStream>> Connect(std::shared_ptr<Stream> below, std::string name,
                                                 Deadline deadline);

 private:
  Context context_;
  Issuer issuer_;
  std::string name_;
};

}  // namespace space::tls
