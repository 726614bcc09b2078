#include "gateway/tcp.h"

#include <malloc.h>

#include "gateway/common/refusal.h"
#include "gateway/connection.h"
#include "io/socket.h"

namespace space::gateway {
namespace {

constexpr size_t kMaxConnections = 512;
constexpr Duration kSweepInterval = 1s;
// A guest that has only closed its sending side looks the same as one that has left.
constexpr Duration kHalfClosedTimeout = 15s;

}  // namespace

void TcpService::Listen(Fd listener) {
  StopListening();
  listener_ = std::make_shared<AsyncFd>(gateway_->executor, std::move(listener));
  tasks_.Spawn(AcceptAll(listener_));
}

void TcpService::StopListening() {
  if (listener_) std::exchange(listener_, nullptr)->Close();
}

Task<> TcpService::AcceptAll(std::shared_ptr<AsyncFd> listener) {
  while (listener->get() >= 0) {
    Result<Fd> socket = co_await AcceptSocket(listener.get());
    sockaddr_storage storage{};
    auto* address = reinterpret_cast<sockaddr*>(&storage);
    socklen_t size = sizeof(storage);
    if (!socket || getsockname(socket->get(), address, &size) < 0) {
      co_await Sleep(100ms);
      continue;
    }
    ++gateway_->counters.tcp_total;
    Client& client =
        entries_.emplace_back(gateway_, std::move(*socket), policy::Endpoint::From(address)).client;
    if (entries_.size() > kMaxConnections) {
      Log::Flow(&gateway_->log, client.Describe(policy::Protocol::kTcp)).Fail(DeniedBy("limit"));
      client.Cut();
      entries_.pop_back();
    } else {
      tasks_.Spawn(Serve(std::prev(entries_.end())));
      if (!std::exchange(sweeping_, true)) tasks_.Spawn(Sweep());
    }
    co_await Yield();
  }
}

Task<> TcpService::Serve(std::list<Entry>::iterator entry) {
  ++gateway_->counters.tcp_active;
  co_await ServeConnection(&entry->client);
  --gateway_->counters.tcp_active;
  entries_.erase(entry);
}

// One timer checks all connections for idleness, so that no read or write needs its own.
Task<> TcpService::Sweep() {
  while (!entries_.empty()) {
    const size_t before = entries_.size();
    co_await Sleep(kSweepInterval);
    // Otherwise glibc would keep the memory of closed connections' buffers.
    if (entries_.size() < before) malloc_trim(0);
    for (auto& [client, activity, quiet_since] : entries_) {
      if (std::exchange(activity, client.line.activity()) != client.line.activity())
        quiet_since = After(0ms);
      if (Passed(quiet_since + kStallTimeout) ||
          (client.unwatched && Passed(quiet_since + kHalfClosedTimeout) &&
           client.line.PeerHasClosed())) {
        client.Cut();
      }
    }
  }
  sweeping_ = false;
}

}  // namespace space::gateway
