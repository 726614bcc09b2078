// Passes on a compressed reply that may echo a secret.
//
// A reply with a declared length may be a stored object, whose checksum the client knows. So its
// bytes go on unchanged, each once the next MiB has been decoded and found clean. An echo before
// the first has gone makes it a decoded reply, and a later one cuts it off. A reply with no length
// may be a stream that cannot wait, so it is always decoded.
#pragma once

#include "gateway/common/leg.h"
#include "gateway/common/log.h"
#include "gateway/secrets/budget.h"
#include "gateway/secrets/decoder.h"
#include "gateway/secrets/redactor.h"

namespace space::gateway {

class CompressedReply {
 public:
  struct Parts {
    Leg* upstream;
    Leg* guest;
    Redactor* redactor;
    Log::Flow* flow;  // Its status is set once the guest has been sent the head.
    Budget* budget;
  };

  // `head` must already be redacted.
  CompressedReply(Parts parts, Head head, Coding coding)
      : parts_(parts), head_(std::move(head)), coding_(coding) {}

  Async<> Run();

 private:
  // False if it found an echo while nothing had been sent.
  Async<bool> PassUnchanged();
  Async<> PassDecoded();
  // Empty at the end of the body.
  Async<std::string_view> Read();
  void Begin();
  Async<> End();

  Parts parts_;
  Head head_;
  Coding coding_;
  std::string held_;
  bool begun_ = false;
  bool read_all_ = false;
};

}  // namespace space::gateway
