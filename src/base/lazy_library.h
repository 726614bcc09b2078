// Loads a library that few commands need, and that would slow every start if it were linked. It is
// never unloaded. A process that will confine itself must call this before it does.
#pragma once

#include <dlfcn.h>

#include <atomic>

#include "base/result.h"

namespace space {

// It stays for good, so a process that is going to confine itself calls this first.
inline Result<void*> LoadLibrary(const char* name) {
  if (void* library = dlopen(name, RTLD_NOW | RTLD_NODELETE)) return library;
  return MakeError(ErrorKind::kUnsupported, "a cluster needs ", name, ": ", dlerror());
}

// Stands in for a library's function. Call it from any thread, once LoadLibrary has succeeded.
template <typename Function>
class LazyFunction {
 public:
  constexpr LazyFunction(const char* library, const char* name) : library_(library), name_(name) {}

  operator Function*() const {  // NOLINT(google-explicit-constructor)
    if (address_ == nullptr) address_ = dlsym(dlopen(library_, RTLD_NOW | RTLD_NOLOAD), name_);
    return reinterpret_cast<Function*>(address_.load());
  }

 private:
  const char* library_;
  const char* name_;
  mutable std::atomic<void*> address_ = nullptr;
};

}  // namespace space

// Within the namespace, this hides the declaration in the library's header.
#define SPACE_LAZY_FUNCTION(library, name) \
  constinit const ::space::LazyFunction<decltype(::name)> name { library, #name }
