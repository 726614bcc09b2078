#include "egress/trust.h"

#include "base/files.h"
#include "base/log.h"
#include "tls/trust.h"

namespace space::egress {

Async<const Fd*> UpstreamRoots::File() {
  const Semaphore::Permit lock = co_await making_.Acquire(kNever);
  if (file_) co_return &file_;
  const Result<std::string> system =
      co_await threads_->Run([this] { return tls::IndexRoots(system_pem_); });
  LogIfFailed(system, "the host's bundle of CA certificates");
  CO_TRY_ASSIGN(file_, MakeSealedFile("roots", system.value_or("") + extra_));
  std::string().swap(system_pem_);
  co_return &file_;
}

}  // namespace space::egress
