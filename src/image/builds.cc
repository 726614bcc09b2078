#include "image/builds.h"

#include <algorithm>

#include "base/log.h"
#include "image/builtin_templates.h"
#include "image/log_lines.h"

namespace space::image {
namespace {

constexpr Duration kCancelTimeout = 2min;
constexpr Duration kLookAgain = 500ms;  // At another worker's build.
// A start command that is never ready holds one of the host's few boot slots for minutes.
constexpr size_t kMaxBootsPerOrg = 2;

std::vector<std::string> NamesOf(const BuildTarget& target) {
  std::vector<std::string> names;
  for (const std::string& tag : target.tags) names.push_back(StrCat(target.name, ':', tag));
  return names;
}

Error OutOfReach() {
  return MakeError(ErrorKind::kUnavailable, "the build's worker is out of reach; try again");
}

Build Succeeded(Build build) {
  build.state = BuildState::kSucceeded;
  build.step.clear();
  build.completed_at = Now();
  return build;
}

}  // namespace

struct Builds::Active final : BuildWatcher {
  Result<> CheckWanted() const override {
    if (canceled) return MakeError(ErrorKind::kConflict, "it was canceled");
    if (Passed(deadline))
      return MakeError(ErrorKind::kTimeout, "it took longer than builds.timeout allows");
    return Ok();
  }

  Async<> Print(std::string output) override { return Store(log.Add(output)); }
  // On a line of its own.
  Async<> Say(std::string text) {
    CO_TRY(co_await Store(log.Flush()));
    co_return co_await Print(text + '\n');
  }

  Async<> Store(std::vector<std::string> texts) {
    if (texts.empty()) co_return Ok();
    std::vector<BuildLine> numbered;
    int64_t last = lines;
    for (std::string& text : texts) numbered.push_back({++last, Now(), std::move(text)});
    CO_TRY(co_await table->Append(build.org, build.id, std::move(numbered)));
    lines = last;
    changed.NotifyAll();
    co_return Ok();
  }

  Async<> Enter(BuildState state) {
    build.state = state;
    return table->Save(build);
  }

  store::BuildTable* table = nullptr;
  Build build;
  BuildTarget target;
  BuildSpec spec;
  bool has_spec = false;
  bool has_slot = false;
  bool canceled = false;
  Deadline deadline = kNever;
  LogLines log;
  int64_t lines = 0;
  Condition changed;
};

Builds::Builds(const Executor& executor, db::Database* database, sandbox::Sandboxes* sandboxes,
               host::VmHost* vm_host, egress::Secrets* secrets, std::string directory,
               BuildOptions options, std::string worker_id, host::SharedFiles* shared_files)
    : table_(database),
      worker_(std::move(worker_id)),
      services_{sandboxes, vm_host, secrets, &threads_, options},
      uploads_(&threads_, std::move(directory), options.max_upload_mib * kMiB, shared_files),
      tasks_(executor) {}

Async<> Builds::Recover() {
  sandbox::Sandboxes* sandboxes = services_.sandboxes;
  for (const Sandbox& builder : sandboxes->Hidden()) {
    LogIfFailed(co_await sandboxes->Delete(builder.org, RequestId::New(), builder.id),
                "deleting a builder");
  }
  CO_TRY_ASSIGN(std::vector<Build> unfinished, co_await table_.Unfinished(worker_));
  co_await Fail(std::move(unfinished), "the server was restarted");
  co_return Ok();
}

Async<> Builds::FailAbandoned() {
  CO_TRY_ASSIGN(std::vector<Build> abandoned, co_await table_.Abandoned());
  co_await Fail(std::move(abandoned), "its worker was lost");
  co_return Ok();
}

Task<> Builds::Fail(std::vector<Build> builds, std::string why) {
  for (Build& build : builds) {
    co_await ForgetLogins(services_.secrets, build.org, build.id, kMaxLogins);
    build.state = BuildState::kFailed;
    build.error = why + " before the build ended; build it again";
    build.completed_at = Now();
    // A full disk must not keep the server from starting.
    LogIfFailed(co_await table_.Save(build), "ending ", build.id.str());
  }
}

Async<> Builds::ForgetOld() {
  uploads_.ForgetOld();
  return table_.ForgetEndedBefore(Now() - kRetention);
}

Async<> Builds::DropCache(OrgId org) {
  // Running builds may depend on the old layers, and would bring them back.
  for (const auto& [id, active] : active_) {
    if (active->build.org == org) active->spec.keeps_layers = false;
  }
  CO_TRY(co_await table_.ForgetInputs(org));
  CO_TRY(co_await tags().Refresh(org));
  if (!tags().Find(org, kLayerCache, true)) co_return Ok();
  co_return co_await tags().DeleteHidden(org, std::string(kLayerCache));
}

Builds::ActivePtr Builds::FindActive(const OrgId& org, const BuildId& id) const {
  const auto found = active_.find(id);
  return found != active_.end() && found->second->build.org == org ? found->second : nullptr;
}

Result<sandbox::SavedTemplatePtr> Builds::FindParent(const OrgId& org,
                                                     const std::string& reference) const {
  const runtime::BuiltinTemplates& built_in = services_.vm_host->templates();
  if (built_in.Has(NameIn(reference)) && NameIn(reference) != kBuilderTemplate) {
    TRY(built_in.Find(reference));
    return sandbox::SavedTemplatePtr();
  }
  TRY_ASSIGN(sandbox::SavedTemplatePtr saved, tags().Find(org, reference));
  if (saved->manifest.empty()) return saved;
  return MakeError(ErrorKind::kUnsupported, Quote(reference),
                   " was saved from a sandbox, and a build needs one that is an image");
}

Async<runtime::TemplateSpecPtr> Builds::OpenParent(OrgId org, std::string reference) {
  CO_TRY_ASSIGN(const sandbox::SavedTemplatePtr saved, FindParent(org, reference));
  if (!saved) co_return services_.vm_host->templates().Find(reference);
  const sandbox::ImagePin pin = saved->image ? tags().Pin(saved->image->root) : sandbox::ImagePin();
  co_return co_await services_.vm_host->template_store().Obtain(saved->template_reference,
                                                                saved->image);
}

Async<Parents> Builds::ParentsOf(OrgId org, const BuildSpec* spec) {
  CO_TRY(co_await tags().Refresh(org));
  Parents parents;
  if (!spec->parent.empty()) {
    CO_TRY_ASSIGN(parents.emplace_back().spec, co_await OpenParent(org, spec->parent));
  }
  for (const std::string& name : spec->templates) {
    const Result<runtime::TemplateSpecPtr> found = co_await OpenParent(org, name);
    if (found) parents.push_back({name, *found});
    if (!found && found.error().kind != ErrorKind::kNotFound) co_return found.error();
  }
  co_return parents;
}

Result<> Builds::Check(const OrgId& org, const BuildSpec& spec) const {
  TRY(CheckSpec(spec));
  if (!spec.parent.empty()) TRY(FindParent(org, spec.parent));
  for (const std::string& name : spec.templates) {
    const Result<sandbox::SavedTemplatePtr> found = FindParent(org, name);
    if (!found && found.error().kind != ErrorKind::kNotFound) return found.error();
  }
  return Ok();
}

Async<Build> Builds::Submit(OrgId org, RequestId request, BuildTarget target,
                            std::optional<BuildSpec> spec) {
  const Semaphore::Permit lock = co_await submitting_.Acquire(kNever);
  const BuildId id = BuildId::FromUuid(request.uuid()).value_or(BuildId());
  CO_TRY_ASSIGN(const std::optional<Build> earlier, co_await table_.Find(org, id));
  if (earlier) co_return *earlier;
  if (target.tags.empty() || target.tags.size() > kMaxTags)
    co_return MakeError(ErrorKind::kSchema, "tags: give from 1 to ", kMaxTags);
  CO_TRY(co_await tags().Refresh(org));
  CO_TRY(tags().CheckNames(org, NamesOf(target)));
  if (spec) CO_TRY(Check(org, *spec));
  CO_TRY(services_.vm_host->templates().Find(kBuilderTemplate));
  CO_TRY(services_.sandboxes->CheckFits(target.shape));
  const auto is_ours = [&](const auto& each) { return each.second->build.org == org; };
  if (std::cmp_greater_equal(std::ranges::count_if(active_, is_ours), kMaxUnfinished)) {
    co_return MakeError(ErrorKind::kCapacity, "an organisation has at most ", kMaxUnfinished,
                        " unfinished builds; wait for some, or cancel them");
  }

  const auto active = std::make_shared<Active>();
  active->table = &table_;
  active->build = {.id = id,
                   .org = org,
                   .name = target.name,
                   .tags = target.tags,
                   .created_at = Now(),
                   .owner = worker_};
  active->target = std::move(target);
  active->has_spec = spec.has_value();
  if (spec) active->spec = std::move(*spec);
  const Result<> stored =
      co_await active->Enter(active->has_spec ? BuildState::kQueued : BuildState::kWaiting);
  // Another worker has been quicker with this request.
  if (!stored && stored.error().kind == ErrorKind::kConflict) co_return co_await Get(org, id);
  CO_TRY(stored);
  const Build accepted = active->build;
  active_[id] = active;
  tasks_.Spawn(Run(active));
  co_return accepted;
}

Async<> Builds::Start(OrgId org, BuildId id, BuildSpec spec) {
  CO_TRY(co_await tags().Refresh(org));
  CO_TRY_ASSIGN(const Build stored, co_await Get(org, id));
  if (RunsElsewhere(stored)) co_return OutOfReach();
  const ActivePtr active = FindActive(org, id);
  if (!active || active->has_spec || active->canceled) {
    co_return MakeError(ErrorKind::kConflict, "the build has already been started or has ended",
                        stored.error.empty() ? "" : ": ", stored.error);
  }
  CO_TRY(Check(org, spec));
  active->spec = std::move(spec);
  active->has_spec = true;
  active->changed.NotifyAll();
  co_return Ok();
}

Async<Build> Builds::Cancel(OrgId org, BuildId id) {
  if (const ActivePtr active = FindActive(org, id)) {
    active->canceled = true;
    active->changed.NotifyAll();
  }
  CO_TRY_ASSIGN(const Build stored, co_await Get(org, id));
  if (RunsElsewhere(stored)) co_return OutOfReach();
  co_return co_await Get(std::move(org), std::move(id), After(kCancelTimeout));
}

Async<Build> Builds::Get(OrgId org, BuildId id, Deadline deadline) {
  ActivePtr active;
  while ((active = FindActive(org, id)) && !Passed(deadline))
    co_await active->changed.Wait(deadline);
  CO_TRY_ASSIGN(std::optional<Build> build, co_await table_.Find(org, id));
  while (build && RunsElsewhere(*build) && !Passed(deadline)) {
    co_await Sleep(kLookAgain);
    CO_TRY_ASSIGN(build, co_await table_.Find(org, id));
  }
  if (!build) co_return MakeError(ErrorKind::kNotFound, "no build ", id.str());
  // A build is stored as ended a moment before its last line is.
  if (active && build->completed_at) {
    build->state = BuildState::kBuilding;
    build->completed_at.reset();
  }
  co_return std::move(*build);
}

Task<> Builds::AwaitLines(BuildId id, int64_t after, Deadline deadline) {
  if (!worker_.empty() && !active_.contains(id)) {
    const Result<std::vector<BuildLine>> next = co_await table_.Lines(id, after, 1);
    if (!next || next->empty()) co_await Sleep(kLookAgain);
  }
  while (active_.contains(id) && !Passed(deadline)) {
    const ActivePtr active = active_.at(id);
    if (active->lines > after) break;
    co_await active->changed.Wait(deadline);
  }
}

// Publishes the image of the last build with the same inputs. False if no template still has it.
Async<bool> Builds::Reuse(ActivePtr active, std::string input_key) {
  Build& build = active->build;
  CO_TRY_ASSIGN(const auto earlier, co_await table_.FindByInput(build.org, input_key));
  if (!earlier) co_return false;
  const std::vector<sandbox::SavedTemplatePtr> all = tags().List(build.org);
  const auto found = std::ranges::find_if(all, [&](const sandbox::SavedTemplatePtr& saved) {
    return saved->image && saved->image->digest == earlier->template_digest;
  });
  if (found == all.end()) co_return false;
  const BuiltImage& image = *(*found)->image;
  CO_TRY(co_await active->Enter(BuildState::kBuilding));
  CO_TRY(co_await active->Say("Using cache: nothing has changed since an earlier build"));
  build.input_key = input_key;
  build.reused = true;
  MadeImage known{.known_root = image.root, .config = image.config};
  const Result<> published = co_await Publish(active, std::move(known));
  if (published) co_return true;
  if (tags().Needs().roots.contains(image.root)) co_return published.error();
  build.reused = false;
  build.step.clear();
  build.step_number = 0;
  co_return false;
}

// A free slot goes to the oldest build among the organisations that have the fewest slots.
void Builds::GrantSlots() {
  while (!queue_.empty() && building_.size() < services_.options.concurrency) {
    const auto next = std::ranges::min_element(
        queue_, {}, [&](const ActivePtr& each) { return building_.count(each->build.org); });
    building_.insert((*next)->build.org);
    (*next)->has_slot = true;
    (*next)->changed.NotifyAll();
    queue_.erase(next);
  }
}

Async<MadeImage> Builds::MakeInSlot(ActivePtr active, Parents parents) {
  queue_.push_back(active);
  const Guard<Active> leave([this, active] {
    if (active->has_slot) building_.erase(building_.find(active->build.org));
    queue_.remove(active);
    GrantSlots();
  });
  GrantSlots();
  if (!active->has_slot) {
    CO_TRY(co_await active->Enter(BuildState::kQueued));
    CO_TRY(co_await active->Say("Waiting for other builds"));
  }
  // The wait is bounded, because each build ahead has a timeout.
  while (!active->has_slot && !active->canceled) co_await active->changed.Wait(kNever);
  CO_TRY(active->CheckWanted());
  active->deadline = After(services_.options.timeout);
  CO_TRY(co_await active->Enter(BuildState::kBuilding));
  ImageMaker maker(&services_, &active->build, &active->spec, active.get());
  co_return co_await maker.Make(std::move(parents));
}

// The template's boot counts against the host's limits as a sandbox does.
Async<sandbox::Reservation> Builds::AwaitCapacityToBoot(ActivePtr active) {
  const OrgId& org = active->build.org;
  active->deadline = std::min(active->deadline, After(services_.options.timeout));
  for (bool told = false;; co_await Sleep(1s)) {
    CO_TRY(active->CheckWanted());
    const Result<sandbox::Reservation> reservation =
        co_await services_.sandboxes->Reserve(active->target.shape);
    if (reservation && booting_.count(org) < kMaxBootsPerOrg) {
      co_return sandbox::Reservation(
          [this, reservation, at = booting_.insert(org)] { booting_.erase(at); });
    }
    if (!reservation && !std::exchange(told, true))
      CO_TRY(co_await active->Say("Waiting for room: " + reservation.error().message));
  }
}

Async<> Builds::Publish(ActivePtr active, MadeImage image) {
  Build& build = active->build;
  build.step = "starting the template";
  build.step_number = Build::kAfterSteps;
  CO_TRY_ASSIGN(const sandbox::Reservation reservation, co_await AwaitCapacityToBoot(active));
  if (!active->spec.keeps_layers) build.input_key.clear();
  const auto ending = [&](const std::string& digest) {
    Build ended = Succeeded(build);
    ended.template_digest = digest;
    return store::BuildTable::Saving(ended);
  };
  CO_TRY(co_await active->Say("Starting the template and taking its snapshot"));
  sandbox::Publication publication{.names = NamesOf(active->target),
                                   .root = std::move(image.root),
                                   .known_root = std::move(image.known_root),
                                   .config = std::move(image.config),
                                   .startup = active->spec.startup,
                                   .shape = active->target.shape,
                                   .settings = active->target.settings,
                                   .build = build.id.str(),
                                   .wanted = [active] { return active->CheckWanted().has_value(); },
                                   .also = ending};
  const Result<sandbox::SavedTemplatePtr> published =
      co_await tags().Publish(build.org, std::move(publication));
  if (!published) {
    CO_TRY(active->CheckWanted());
    co_return published.error();
  }
  build.template_digest = DigestOf(**published);
  co_return Ok();
}

Async<> Builds::Perform(ActivePtr active) {
  Build& build = active->build;
  const BuildSpec& spec = active->spec;
  for (const Deadline deadline = After(kSpecTimeout); !active->has_spec && !active->canceled;) {
    if (!co_await active->changed.Wait(deadline))
      co_return MakeError(ErrorKind::kTimeout, "its client never said what to build");
  }
  CO_TRY(active->CheckWanted());
  CO_TRY_ASSIGN(Parents parents, co_await ParentsOf(build.org, &spec));
  std::string surroundings;
  for (const auto& [name, parent] : parents) surroundings += StrCat(name, '=', parent->digest, ' ');
  const std::string key = InputKey(spec, surroundings);
  if (!spec.no_cache && !spec.pull) {
    CO_TRY_ASSIGN(const bool reused, co_await Reuse(active, key));
    if (reused) co_return Ok();
  }
  CO_TRY_ASSIGN(MadeImage image, co_await MakeInSlot(active, std::move(parents)));
  build.input_key = image.repeatable ? key : "";
  co_return co_await Publish(active, std::move(image));
}

Task<> Builds::Run(ActivePtr active) {
  constexpr int kSaveTries = 12;
  Build& build = active->build;
  const Result<> outcome = co_await Perform(active);
  if (outcome) {
    build = Succeeded(build);
  } else {
    build.state = active->canceled ? BuildState::kCanceled : BuildState::kFailed;
    const Error& error = outcome.error();
    build.error = Printable(build.step.empty() ? error.message : error.In(build.step).message);
    build.completed_at = Now();
  }
  active->spec = {};
  LogIfFailed(co_await active->Say(outcome ? "Built " + space::Join(NamesOf(active->target), ", ")
                                           : "The build has stopped: " + build.error),
              "logging ", build.id.str());
  // In a cluster nobody else would end it while this worker lives.
  for (int tries = 0; tries < kSaveTries || !worker_.empty(); ++tries) {
    const Result<> saved = co_await table_.Save(build);
    if (saved || saved.error().kind == ErrorKind::kConflict) break;
    LogIfFailed(saved, "ending ", build.id.str());
    co_await Sleep(5s);
  }
  active_.erase(build.id);
  active->changed.NotifyAll();
}

}  // namespace space::image
