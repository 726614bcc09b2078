#include "simulation/virtual_time.h"

#include <sys/epoll.h>

namespace space::simulation {
namespace {

VirtualTime* current = nullptr;

}  // namespace

VirtualTime::VirtualTime(uint64_t seed) : random(seed) { current = this; }
VirtualTime::~VirtualTime() { current = nullptr; }

// The linker's --wrap sends each call of the real function to the wrapped one.
using WallTime = std::chrono::system_clock::time_point;
WallTime RealWallTime() asm("__real__ZNSt6chrono3_V212system_clock3nowEv");
WallTime WrappedWallTime() asm("__wrap__ZNSt6chrono3_V212system_clock3nowEv");
int RealTimer(int clock, int flags) asm("__real_timerfd_create");
int WrappedTimer(int clock, int flags) asm("__wrap_timerfd_create");
int RealWait(int poller, epoll_event* events, int count, int millis) asm("__real_epoll_wait");
int WrappedWait(int poller, epoll_event* events, int count, int millis) asm("__wrap_epoll_wait");
int RealRandom(unsigned char* bytes, int count) asm("__real_RAND_bytes");
int WrappedRandom(unsigned char* bytes, int count) asm("__wrap_RAND_bytes");

// No two readings are the same, because records are ordered by them.
WallTime WrappedWallTime() {
  if (current == nullptr) return RealWallTime();
  constexpr auto kOrigin = std::chrono::sys_days(std::chrono::year(2030) / 1 / 1);
  return kOrigin + (After(0ms) - current->start) + ++current->readings * 1us;
}

// Without a timer descriptor, Asio passes epoll_wait the time until its next timer.
int WrappedTimer(int clock, int flags) { return current == nullptr ? RealTimer(clock, flags) : -1; }

int WrappedWait(int poller, epoll_event* events, int count, int millis) {
  if (current == nullptr) return RealWait(poller, events, count, millis);
  current->clock.Advance(Duration(millis));
  return 0;
}

int WrappedRandom(unsigned char* bytes, int count) {
  if (current == nullptr) return RealRandom(bytes, count);
  std::generate_n(bytes, count, std::ref(current->random));
  return 1;
}

}  // namespace space::simulation
