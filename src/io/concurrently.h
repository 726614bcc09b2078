#pragma once

#include <vector>

#include "io/task.h"

namespace space {
namespace internal {

template <typename Item, typename Work>
Task<> WorkThrough(const std::vector<Item>* items, size_t* next, Work* work, Result<>* outcome) {
  while (*outcome && *next < items->size()) {
    Result<> done = co_await (*work)((*items)[(*next)++]);
    if (*outcome) *outcome = std::move(done);
  }
}

}  // namespace internal

// Awaits `work(item)` for each of `items`, at most `at_once` at a time. After a failure it starts
// no more, and returns that failure once those under way have ended.
template <typename Item, typename Work>
Async<> ForEachConcurrently(std::vector<Item> items, size_t at_once, Work work) {
  TaskGroup lanes(co_await asio::this_coro::executor);
  Result<> outcome = Ok();
  size_t next = 0;
  for (size_t lane = 0; lane < std::min(at_once, items.size()); ++lane)
    lanes.Spawn(internal::WorkThrough(&items, &next, &work, &outcome));
  co_await lanes.Join();
  co_return outcome;
}

}  // namespace space
