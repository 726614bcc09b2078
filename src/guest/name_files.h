// The guest's host name, and the files that hold it and its machine id.
//
// An emulated clone would spend a twentieth of its start on translating the kernel's way of writing
// a file. So a template keeps them mapped, and a clone only copies its own name into memory.
#pragma once

#include <map>
#include <memory>

#include "base/result.h"
#include "wire/messages.h"

namespace space::guest {

class NameFiles {
 public:
  Result<> TakeName(const wire::Identify& identity);
  // After anything has run that may have replaced or shortened them.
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
