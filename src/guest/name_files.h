// The guest's host name, and the files that hold it and its machine id.
//
// A template keeps the files mapped, so a clone only copies its name into memory. Writing them
// would cost an emulated clone a twentieth of its start-up time, in translating kernel code.
#pragma once

#include <map>
#include <memory>

#include "base/result.h"
#include "wire/messages.h"

namespace space::guest {

class NameFiles {
 public:
  Result<> TakeName(const wire::Identify& identity);
  // Call it after any command has run, because that may have replaced or shortened the files.
  void Unmap() { mapped_.clear(); }

 private:
  struct Mapped {
    std::shared_ptr<void> bytes;
    size_t size = 0;
  };

  Result<> WriteAllOf(const wire::Identify& identity);
  Result<> Overwrite(const std::string& path, std::string_view text, bool keep_mapped);

  std::map<std::string, Mapped> mapped_;
};

}  // namespace space::guest
