// Building templates, for every API dialect.
//
// A build is stored before it is acknowledged, and its names move only in the transaction that ends
// it. One that a dead server had begun is failed by the next, and leaves nothing but its log. In a
// cluster it stays with the worker that accepted it, and fails if that is lost.
#pragma once

#include <list>

#include "image/image_maker.h"
#include "sandbox/templates/tags.h"

namespace space::image {

// The template that a build makes.
struct BuildTarget {
  std::string name;
  std::vector<std::string> tags;
  Shape shape;
  sandbox::TemplateSettings settings;
};

class Builds {
 public:
  static constexpr size_t kMaxTags = 16;
  static constexpr size_t kMaxUnfinished = 32;  // For each organisation.
  static constexpr Duration kSpecTimeout = 1h;
  static constexpr Duration kRetention = 30 * 24h;

  // Uploads are kept in `directory`. On one machine `worker_id` is empty, and `shared_files` null.
  Builds(const Executor& executor, db::Database* database, sandbox::Sandboxes* sandboxes,
         host::VmHost* vm_host, egress::Secrets* secrets, std::string directory,
         BuildOptions options, std::string worker_id, host::SharedFiles* shared_files);

  // Fails the builds of workers that are gone.
  Async<> FailAbandoned();
  size_t Unfinished() const { return active_.size(); }

  // Call once, after the sandboxes are recovered.
  Async<> Recover();
  Async<> ForgetOld();

  // With a `request` that was seen before, it returns that request's build. Without a spec, the
  // build waits for Start.
  Async<Build> Submit(OrgId org, RequestId request, BuildTarget target,
                      std::optional<BuildSpec> spec);
  Async<> Start(OrgId org, BuildId id, BuildSpec spec);
  // Waits a while for the build to stop. A build that has ended stays as it is.
  Async<Build> Cancel(OrgId org, BuildId id);

  // Waits until the deadline for the build to end.
  Async<Build> Get(OrgId org, BuildId id, Deadline deadline = {});
  // Newest first.
  Async<std::vector<Build>> List(OrgId org, std::string before, size_t limit) {
    return table_.List(std::move(org), std::move(before), limit);
  }
  // The lines of a build that Get has returned. If that had ended, they are all there.
  Async<std::vector<BuildLine>> Lines(BuildId id, int64_t after, size_t limit) {
    return table_.Lines(std::move(id), after, limit);
  }
  // Waits until there are lines past `after`, or the build has ended.
  Task<> AwaitLines(BuildId id, int64_t after, Deadline deadline);

  // The next builds start from nothing.
  Async<> DropCache(OrgId org);
  Uploads& uploads() { return uploads_; }

 private:
  struct Active;
  using ActivePtr = std::shared_ptr<Active>;

  sandbox::TemplateTags& tags() const { return services_.sandboxes->tags(); }
  ActivePtr FindActive(const OrgId& org, const BuildId& id) const;
  Result<> Check(const OrgId& org, const BuildSpec& spec) const;
  // Null if it is built in.
  Result<sandbox::SavedTemplatePtr> FindParent(const OrgId& org,
                                               const std::string& reference) const;
  Async<runtime::TemplateSpecPtr> OpenParent(OrgId org, std::string reference);
  Async<Parents> ParentsOf(OrgId org, const BuildSpec* spec);
  Task<> Fail(std::vector<Build> builds, std::string why);
  bool RunsElsewhere(const Build& build) const {
    return build.owner != worker_ && !build.completed_at;
  }

  Task<> Run(ActivePtr active);
  Async<> Perform(ActivePtr active);
  Async<bool> Reuse(ActivePtr active, std::string input_key);
  void GrantSlots();
  Async<MadeImage> MakeInSlot(ActivePtr active, Parents parents);
  Async<sandbox::Reservation> AwaitCapacityToBoot(ActivePtr active);
  Async<> Publish(ActivePtr active, MadeImage image);

  store::BuildTable table_;
  std::string worker_;  // Empty on one machine.
  ThreadPool threads_{2};
  BuildServices services_;
  Uploads uploads_;
  std::map<BuildId, ActivePtr> active_;
  std::list<ActivePtr> queue_;
  std::multiset<OrgId> building_;  // The organisation of each build that has a slot.
  std::multiset<OrgId> booting_;
  Semaphore submitting_{1};
  TaskGroup tasks_;
};

}  // namespace space::image
