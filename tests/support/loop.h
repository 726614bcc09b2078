// An event loop that a test drives step by step, so that the test need not be a coroutine.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "io/stream.h"
#include "support/results.h"

namespace space {

// For waits that are meant to end by themselves. It runs out only in a test that has failed.
inline constexpr Duration kLongEnough = 20s;

// Declare it before whatever uses it. Tasks that still wait at its end are destroyed.
class Loop {
 public:
  // Empty until its task has ended.
  template <typename T>
  using Pending = std::shared_ptr<std::optional<T>>;

  Loop();
  ~Loop();

  Executor executor() const;
  // Throws if `done` is still false after kLongEnough.
  void RunUntil(const std::function<bool()>& done);
  // Runs tasks until all of them wait.
  void Settle();

  // Runs the task as far as its first real wait.
  template <typename T>
  Pending<T> Start(Task<T> task) {
    auto pending = std::make_shared<std::optional<T>>();
    TaskGroup(executor()).Spawn(Keep(std::move(task), pending));
    Settle();
    return pending;
  }
  template <typename T>
  T Await(const Pending<T>& pending) {
    RunUntil([&] { return pending->has_value(); });
    return std::move(**pending);
  }
  template <typename T>
  T Await(Task<T> task) {
    return Await(Start(std::move(task)));
  }
  void Await(Task<> task);
  // The value of a task that has to succeed.
  template <typename T>
  T Do(Async<T> task) {
    return Must(Await(std::move(task)));
  }

 private:
  template <typename T>
  static Task<> Keep(Task<T> task, Pending<T> pending) {
    pending->emplace(co_await std::move(task));
  }

  struct Context;
  std::unique_ptr<Context> context_;
};

// The far end of a connection, played by the test. The loop runs while it waits.
class Peer {
 public:
  Peer(Loop* loop, std::unique_ptr<Stream> stream) : loop_(loop), stream_(std::move(stream)) {}
  // On a new socket pair, whose other end is TakeNearEnd().
  explicit Peer(Loop* loop);

  Fd TakeNearEnd() { return std::move(near_end_); }
  void Send(std::string_view bytes);
  // For more than the socket holds, to a reader that may never take it all.
  void StartSending(std::string bytes);
  // Empty at the end of the stream.
  std::string Receive();
  // At least as far as `text`.
  std::string ReceiveThrough(std::string_view text);
  std::string ReceiveToEnd();
  void Close() { stream_->Close(); }

 private:
  Loop* loop_;
  std::shared_ptr<Stream> stream_;
  Fd near_end_;
};

// Reads until the end of the stream, and fails if there is more than `limit`.
Async<std::string> ReadToEnd(Stream* stream, size_t limit, Deadline deadline);

}  // namespace space
