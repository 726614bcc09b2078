// Threads for calls that block: the database, the launcher, copying files.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "io/task.h"

namespace space {

class ThreadPool {
 public:
  // With one thread, work runs in the order that it was given.
  explicit ThreadPool(size_t threads);
  ~ThreadPool();

  // The calling task is suspended meanwhile, so `work` may refer to its variables.
  template <typename Work>
  Task<std::invoke_result_t<Work>> Run(Work work) {
    std::optional<std::invoke_result_t<Work>> result;
    co_await RunErased([&] { result.emplace(work()); });
    co_return std::move(*result);  // NOLINT(bugprone-unchecked-optional-access)
  }

 private:
  struct Threads;
  Task<> RunErased(std::function<void()> work);

  std::unique_ptr<Threads> threads_;
};

}  // namespace space
