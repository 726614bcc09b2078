#include "host/save_queue.h"

namespace space::host {

SaveQueue::SaveQueue(const Executor& executor, size_t cores, uint64_t memory_bytes)
    : foreground_(std::make_shared<Lane>(std::max<size_t>(cores, 4), memory_bytes / 8)),
      background_(std::make_shared<Lane>(std::max<size_t>(cores / 4, 2), memory_bytes / 16, true)),
      promoter_(executor) {}

Task<SaveQueue::Slot> SaveQueue::Take(uint64_t guest_bytes, std::function<bool()> awaited) {
  const LanePtr& lane = awaited && !awaited() ? background_ : foreground_;
  const auto waiter = std::make_shared<Waiter>(guest_bytes, std::move(awaited));
  lane->queue.push_back(waiter);
  Admit(lane);
  if (!background_->queue.empty() && promoter_.size() == 0) promoter_.Spawn(PromoteAwaited());
  while (!waiter->slot) co_await waiter->admitted.Wait(kNever);
  co_return std::exchange(waiter->slot, std::nullopt).value_or(Slot());
}

// No save counts as more than half of the budget, so one slow guest never holds up all the others.
void SaveQueue::Admit(const LanePtr& lane) {
  for (; !lane->queue.empty() && lane->saves < lane->most_saves; lane->queue.pop_front()) {
    Waiter& next = *lane->queue.front();
    const uint64_t bytes = std::min(next.guest_bytes, lane->most_bytes / 2);
    if (lane->bytes + bytes > lane->most_bytes) return;
    ++lane->saves;
    lane->bytes += bytes;
    const auto release = [weak = std::weak_ptr(lane), bytes] {
      const LanePtr left = weak.lock();
      if (!left) return;
      --left->saves;
      left->bytes -= bytes;
      Admit(left);
    };
    next.slot = {Guard<SaveQueue>(release), lane->background};
    next.admitted.NotifyAll();
  }
}

Task<> SaveQueue::PromoteAwaited() {
  for (auto& waiting = background_->queue; co_await Sleep(20ms), !waiting.empty();) {
    for (auto next = waiting.begin(); next != waiting.end();) {
      const auto each = next++;
      if ((*each)->awaited()) foreground_->queue.splice(foreground_->queue.end(), waiting, each);
    }
    Admit(foreground_);
    Admit(background_);
  }
}

}  // namespace space::host
