#pragma once

#include <optional>
#include <vector>

#include "model/records.h"
#include "store/table_base.h"

namespace space {

enum class Visibility : uint8_t { kPrivate, kPublic };
inline constexpr EnumNames<Visibility, 2> kVisibilities = {{"private", "public"}};

// A sandbox's port that is open for previews.
struct Exposure {
  SandboxId sandbox;
  uint16_t port = 0;
  OrgId org;
  Visibility visibility = Visibility::kPrivate;
  // Names this opening of the port. Tokens and connections last only as long as it does.
  std::string grant;
  Timestamp created_at;
  Timestamp updated_at;
};

namespace store {

// In any organisation: the caller checks whose the sandbox is.
class ExposureTable : public TableBase {
 public:
  using TableBase::TableBase;

  // Adds it, or changes its visibility and grant. The changes come after `statements`, in one
  // transaction.
  Async<> Save(Exposure exposure, std::vector<db::Statement> statements = {});
  Async<std::optional<Exposure>> Find(SandboxId sandbox, uint16_t port);
  // In the order of their ports.
  Async<std::vector<Exposure>> List(SandboxId sandbox);
  Async<> Remove(SandboxId sandbox, uint16_t port, std::vector<db::Statement> statements = {});
};

}  // namespace store
}  // namespace space
