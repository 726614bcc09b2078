#include "sandbox/state/admission.h"

#include <algorithm>

namespace space::sandbox {

Admission::Admission(Capacity limit, Queueing queueing, Watcher watcher)
    : limit_(limit), queueing_(queueing), watcher_(std::move(watcher)) {
  Report();
}

void Admission::Report() const {
  watcher_(limit_.memory_mib - std::min(limit_.memory_mib, used_.memory_mib));
}

bool Admission::Fits(Capacity need, Capacity beside) const {
  return beside.sandboxes + need.sandboxes <= limit_.sandboxes &&
         beside.memory_mib + need.memory_mib <= limit_.memory_mib;
}

Error Admission::Refusal(Capacity need) const {
  if (Fits(need, used_)) {
    return MakeError(ErrorKind::kCapacity, queue_.size(),
                     " earlier requests wait for room (limits.queue_length); try again later");
  }
  if (used_.sandboxes + need.sandboxes > limit_.sandboxes) {
    return MakeError(ErrorKind::kCapacity, "the host runs ", used_.sandboxes, " of its limit of ",
                     limit_.sandboxes,
                     " sandboxes (limits.sandboxes); suspend or delete some, or try again later");
  }
  return MakeError(ErrorKind::kCapacity, "sandboxes hold ", used_.memory_mib, " of the host's ",
                   limit_.memory_mib,
                   " MiB (limits.memory_mib); suspend or delete some, or try again later");
}

Reservation Admission::Grant(Capacity need) {
  used_.sandboxes += need.sandboxes;
  used_.memory_mib += need.memory_mib;
  Report();
  return Reservation([this, need] {
    used_.sandboxes -= need.sandboxes;
    used_.memory_mib -= need.memory_mib;
    Report();
    AdmitWaiters();
  });
}

void Admission::AdmitWaiters() {
  while (!queue_.empty() && Fits(queue_.front()->need, used_)) {
    Waiter& first = *queue_.front();
    first.reservation = Grant(first.need);
    first.admitted.NotifyAll();
    queue_.pop_front();
  }
}

Result<> Admission::CheckFits(Shape shape) const {
  if (shape.memory_mib <= limit_.memory_mib) return Ok();
  return MakeError(ErrorKind::kUnsupported, "this host gives all its sandboxes together only ",
                   limit_.memory_mib, " MiB (limits.memory_mib)")
      .With("field", "resources.memory_mib");
}

Async<Reservation> Admission::Reserve(Shape shape, size_t count, bool queues) {
  CO_TRY(CheckFits(shape));
  const Capacity need = {count, count * shape.memory_mib};
  if (queue_.empty() && Fits(need, used_)) co_return Grant(need);
  // A request that would not fit even on an empty host would only block the queue.
  if (!queues || queue_.size() >= queueing_.length || !Fits(need, {})) co_return Refusal(need);

  const auto waiter = queue_.emplace_back(std::make_shared<Waiter>(Waiter{need}));
  co_await waiter->admitted.Wait(After(queueing_.wait));
  if (waiter->reservation) co_return std::move(waiter->reservation);
  queue_.remove(waiter);
  const Error refusal = Refusal(need);
  AdmitWaiters();
  co_return refusal;
}

}  // namespace space::sandbox
