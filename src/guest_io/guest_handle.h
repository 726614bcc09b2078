// A handle on one running sandbox's agent. While any copy of it exists, the sandbox is not idle.
#pragma once

#include <memory>

#include "channel/guest_channel.h"
#include "runtime/runtime.h"

namespace space::guest_io {

// How long the guest holds a request that has nothing to report.
inline constexpr uint32_t kPollMillis = 5000;

// Keeps a sandbox, or a helper VM, from being idle.
using InUse = Guard<class Guest>;

class Guest {
 public:
  Guest() = default;
  Guest(runtime::Runtime* runtime, VmId vm, int64_t epoch = 0, InUse in_use = {})
      : runtime_(runtime), vm_(std::move(vm)), epoch_(epoch), in_use_(std::move(in_use)) {}

  const VmId& vm() const { return vm_; }
  // A position in a stream means nothing in another epoch.
  int64_t epoch() const { return epoch_; }

  // `extra` is time on top of the guest timeout, for a request that is slow by nature.
  template <typename Request>
  Async<typename Request::Reply> Call(const Request& request, Duration extra = 0ms) const {
    if constexpr (requires { request.wait_ms; }) extra += Duration(request.wait_ms);
    return channel::GuestChannel::Decoded<typename Request::Reply>(
        runtime_->Exchange(vm_, Request::kOp, wire::Encode(request), extra));
  }

  // Starts a call, to be awaited later.
  template <typename Request>
  Future<typename Request::Reply> Begin(const Request& request) const {
    return Background(Call(request));
  }
  // The same for any task, which may outlive this handle.
  template <typename T>
  Future<T> Background(Async<T> task) const {
    return Future<T>(runtime_->tasks(), std::move(task));
  }

  // Gives nothing if the deadline comes first, however slow the guest is. The call runs on.
  template <typename Request>
  Async<std::optional<typename Request::Reply>> CallUntil(Request request,
                                                          Deadline deadline) const {
    Future<typename Request::Reply> answer = Begin(request);
    if (!co_await answer.Wait(deadline)) co_return std::nullopt;
    CO_TRY_ASSIGN(auto reply, co_await answer.Get());
    co_return std::optional(std::move(reply));
  }

  // Frees something in the guest, without waiting. For destructors.
  template <typename Request>
  void Post(const Request& request) const {
    runtime_->Post(vm_, Request::kOp, wire::Encode(request));
  }

  Async<runtime::Usage> ReadUsage() const { return runtime_->ReadUsage(vm_); }

 private:
  runtime::Runtime* runtime_ = nullptr;
  VmId vm_;
  int64_t epoch_ = 0;
  InUse in_use_;
};

}  // namespace space::guest_io
