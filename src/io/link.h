// Calls between two of our processes over a SOCK_SEQPACKET socket. They may carry descriptors, and
// are answered in any order. A message is a frame of wire/frame.h.
#pragma once

#include <map>
#include <memory>

#include "io/stream.h"
#include "wire/frame.h"

namespace space {

inline constexpr size_t kMaxLinkPayload = 60 * kKiB;

// One end of the socket.
class Link {
 public:
  struct Message {
    wire::Frame frame;
    std::vector<Fd> fds;
  };

  Link(const Executor& executor, Fd socket);

  Async<Message> Receive();
  Async<> Send(wire::Frame frame, std::vector<int> fds = {});
  template <typename T>
  Async<> Reply(uint32_t call, const Result<T>& result, std::vector<int> fds = {}) {
    wire::Frame frame = wire::MakeReply(result);
    frame.call = call;
    return Send(std::move(frame), std::move(fds));
  }
  void Close() { socket_.Close(); }

 private:
  AsyncFd socket_;
};

// The end that asks.
class Caller {
 public:
  Caller(const Executor& executor, Fd socket);
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  ~Caller() { state_->link.Close(); }

  // A peer that has gone is kUnavailable. `attachment` gets the descriptor of the reply.
  template <typename Request>
  Async<typename Request::Reply> Call(const Request& request, Deadline deadline,
                                      std::vector<int> fds = {}, Fd* attachment = nullptr) {
    return Decoded<typename Request::Reply>(Exchange(
        state_, {Request::kOp, 0, wire::Encode(request)}, deadline, std::move(fds), attachment));
  }
  bool broken() const { return state_->broken; }
  // Marks the loss of the peer, as opposed to an error that the peer replied with.
  static constexpr Reason kGone{"peer_gone"};

 private:
  struct Waiter {
    std::optional<Link::Message> reply;
    Condition answered;
  };
  // Calls share it, so that they may outlive the Caller.
  struct State {
    Link link;
    bool broken = false;
    uint32_t last_call = 0;
    std::map<uint32_t, Waiter> waiters;
  };

  static Task<> Pump(std::shared_ptr<State> state);
  static Async<std::string> Exchange(std::shared_ptr<State> state, wire::Frame request,
                                     Deadline deadline, std::vector<int> fds, Fd* attachment);
  template <typename Reply>
  static Async<Reply> Decoded(Async<std::string> exchange) {
    CO_TRY_ASSIGN(const std::string payload, co_await std::move(exchange));
    co_return wire::Decode<Reply>(payload);
  }

  std::shared_ptr<State> state_;
  TaskGroup pump_;
};

// For a value that is too large for a message, and travels as a sealed file.
Result<std::string> ReadAttached(const Link::Message& message);

}  // namespace space
