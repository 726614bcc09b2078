#include "simulation/dice.h"

#include "base/log.h"

namespace space::simulation {

Task<> Dice::Delay() {
  if (OneIn(2)) return Yield();
  return Sleep(Duration(1 + Below(OneIn(50) ? 3000 : 20)));
}

Async<> Dice::Attempt(std::string_view what) {
  co_await Delay();
  if (calls_per_fault == 0 || !OneIn(calls_per_fault)) co_return Ok();
  LogInfo("fault: ", what);
  co_return MakeError(ErrorKind::kUnavailable, what, " has failed");
}

}  // namespace space::simulation
