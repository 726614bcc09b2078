// Builds of templates, and their logs.
#pragma once

#include "base/enum_names.h"
#include "base/id.h"
#include "store/table_base.h"

namespace space {

namespace id_prefix {
inline constexpr std::string_view kBuild = "bld_";
}
using BuildId = Id<id_prefix::kBuild>;

// kWaiting means that the client has not yet sent what to build.
enum class BuildState : uint8_t { kWaiting, kQueued, kBuilding, kSucceeded, kFailed, kCanceled };
inline constexpr EnumNames<BuildState, 6> kBuildStates = {
    {"waiting", "queued", "building", "succeeded", "failed", "canceled"}};

struct Build {
  static constexpr int64_t kAfterSteps = -1;

  BuildId id;
  OrgId org;
  std::string name;
  std::vector<std::string> tags;
  BuildState state = BuildState::kWaiting;
  std::string step;  // Where it failed.
  // The failed step's number among the client's steps, from 1. It is 0 before the first of them.
  int64_t step_number = 0;
  std::string error;
  std::string input_key;  // If set, a later build with the same key may reuse this one's image.
  std::string template_digest;
  bool reused = false;
  Timestamp created_at;
  std::optional<Timestamp> completed_at;
  std::string owner;  // In a cluster, the worker that runs it.
};

struct BuildLine {
  int64_t number = 0;  // From 1, with no gaps.
  Timestamp time;
  std::string text;
};

namespace store {

class BuildTable : public TableBase {
 public:
  using TableBase::TableBase;

  // Both fail with kConflict if the stored build has another owner.
  static db::Statement Saving(const Build& build);
  Async<> Save(Build build);
  Async<std::optional<Build>> Find(OrgId org, BuildId id);
  // Newest first.
  Async<std::vector<Build>> List(OrgId org, std::string before, size_t limit);
  // From every organisation.
  Async<std::vector<Build>> Unfinished(std::string owner);
  // Disowns the unfinished builds of workers that are gone, and returns all with no owner.
  Async<std::vector<Build>> Abandoned();
  // The last to succeed with this key.
  Async<std::optional<Build>> FindByInput(OrgId org, std::string input_key);
  Async<> ForgetInputs(OrgId org);
  Async<> ForgetEndedBefore(Timestamp time);

  Async<> Append(OrgId org, BuildId id, std::vector<BuildLine> lines);
  Async<std::vector<BuildLine>> Lines(BuildId id, int64_t after, size_t limit);
};

}  // namespace store
}  // namespace space
