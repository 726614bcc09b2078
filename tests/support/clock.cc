#include "support/clock.h"

#include <atomic>

namespace space {
namespace {

std::atomic<Deadline> stopped_at = kNever;

}  // namespace

// The linker's --wrap sends each call of std::chrono::steady_clock::now here.
Deadline RealNow() asm("__real__ZNSt6chrono3_V212steady_clock3nowEv");
Deadline WrappedNow() asm("__wrap__ZNSt6chrono3_V212steady_clock3nowEv");
Deadline WrappedNow() {
  const Deadline stopped = stopped_at;
  return stopped == kNever ? RealNow() : stopped;
}

StoppedClock::StoppedClock() { stopped_at = RealNow(); }

StoppedClock::~StoppedClock() { stopped_at = kNever; }

void StoppedClock::Advance(Duration delay) { stopped_at = stopped_at.load() + delay; }

void StoppedClock::Advance(const Executor& executor, Duration delay) {
  Advance(delay);
  // Asio looks at its timers only when the kernel's fires, which an overdue one makes it do.
  asio::steady_timer(executor, Deadline()).async_wait([](boost::system::error_code) {});
}

}  // namespace space
