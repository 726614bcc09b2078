// Decides when each save of a VM may begin. A save may hold a copy of its guest's memory, so the
// limits are budgets of the host's memory and cores. Saves in the background have a budget of their
// own, so they take no place from one that somebody waits for.
#pragma once

#include "io/task.h"

namespace space::host {

class SaveQueue {
 public:
  struct Slot {
    Guard<SaveQueue> hold;
    bool background = false;
  };

  SaveQueue(const Executor& executor, size_t cores, uint64_t memory_bytes);

  // With `awaited`, the save waits in the background until that returns true. Once it has begun
  // there, it stays there.
  Task<Slot> Take(uint64_t guest_bytes, std::function<bool()> awaited = nullptr);

 private:
  struct Waiter {
    uint64_t guest_bytes = 0;
    std::function<bool()> awaited;
    std::optional<Slot> slot;
    Condition admitted;
  };
  struct Lane {
    size_t most_saves = 0;
    uint64_t most_bytes = 0;
    bool background = false;
    size_t saves = 0;
    uint64_t bytes = 0;
    std::list<std::shared_ptr<Waiter>> queue;
  };
  using LanePtr = std::shared_ptr<Lane>;

  static void Admit(const LanePtr& lane);
  Task<> PromoteAwaited();

  LanePtr foreground_;
  LanePtr background_;
  TaskGroup promoter_;
};

}  // namespace space::host
