// libFuzzer's entry. It is compiled once for each target.
#include <cstdint>

#include "fuzz/targets.h"

#ifdef SPACE_FUZZ_TARGET
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace space::fuzz;
  SPACE_FUZZ_TARGET(ParseScript({reinterpret_cast<const char*>(data), size}));
  return 0;
}
#endif
