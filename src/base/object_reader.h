// Turns a JSON object into typed values. It remembers the first problem, so a caller
// reads all its fields and then asks Finish once. A null member counts as absent.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/time.h"

namespace space {

class ObjectReader {
 public:
  explicit ObjectReader(const json::object& object)
      : ObjectReader(object, "", std::make_shared<Shared>()) {}

  bool Has(std::string_view key) const;
  // Notes a problem if it is absent, and returns `key`: fields.Text(fields.Need("path"), 4096).
  std::string_view Need(std::string_view key);
  std::vector<std::string> Keys() const;

  const json::value* Raw(std::string_view key);
  // Text never holds a NUL, which neither the guest's kernel nor PostgreSQL could take.
  std::optional<std::string> Text(std::string_view key, size_t max_bytes);
  std::optional<std::vector<std::string>> TextList(std::string_view key, size_t max_items,
                                                   size_t max_total_bytes);
  std::optional<std::string> Base64(std::string_view key, size_t max_bytes);
  std::optional<int64_t> Int(std::string_view key, int64_t min, int64_t max);
  std::optional<bool> Bool(std::string_view key);
  std::optional<Duration> Span(std::string_view key);
  // An absent object reads as an empty one.
  ObjectReader Object(std::string_view key);
  std::vector<ObjectReader> ObjectList(std::string_view key, size_t max_items);

  void Reject(std::string_view key, std::string_view problem, ErrorKind kind = ErrorKind::kSchema);
  // The first problem here or in a nested object. A member that nobody read is one: it may be a
  // misspelt limit.
  Result<> Finish() const;

 private:
  struct Seen {
    const json::object* object;
    std::string prefix;
    std::set<std::string, std::less<>> read;
  };
  struct Shared {
    std::optional<Error> error;
    std::vector<Seen> objects;
  };
  ObjectReader(const json::object& object, std::string prefix, std::shared_ptr<Shared> shared);
  Seen& seen() const { return shared_->objects[index_]; }
  std::optional<std::string> CheckText(std::string_view key, const json::value& value,
                                       size_t max_bytes);

  std::shared_ptr<Shared> shared_;
  size_t index_;
};

}  // namespace space
