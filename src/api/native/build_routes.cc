// Building templates: uploads, builds and their logs.

#include "api/native/event_stream.h"
#include "api/native/requests.h"
#include "api/native/views.h"
#include "api/request/request_fields.h"
#include "image/builds.h"

namespace space::api::native {
namespace {

using image::BuildSpec;

constexpr size_t kLinesAtOnce = 500;

json::object DescribeBuild(const Build& build) {
  return {{"id", build.id.str()},
          {"name", build.name},
          {"tags", json::array(build.tags.begin(), build.tags.end())},
          {"state", kBuildStates(build.state)},
          {"step", TextOrNull(build.step)},
          {"error", TextOrNull(build.error)},
          {"template_digest", TextOrNull(build.template_digest)},
          {"reused", build.reused},
          {"created_at", FormatTimestamp(build.created_at)},
          {"completed_at", TimeOrNull(build.completed_at)}};
}

json::object DescribeLine(const BuildLine& line) {
  return {{"id", line.number}, {"time", FormatTimestamp(line.time)}, {"text", line.text}};
}

Result<BuildId> BuildOf(const Call& call) {
  if (const std::optional<BuildId> id = BuildId::Parse(call.parameters.front())) return *id;
  return MakeError(ErrorKind::kNotFound, "no build ", Quote(call.parameters.front()));
}

image::BuildTarget ReadTarget(ObjectReader& fields, Shape shape) {
  image::BuildTarget target{.name = fields.Text(fields.Need("name"), kMaxNameBytes).value_or("")};
  if (target.name.find_first_of(":@") != std::string::npos)
    fields.Reject("name", "takes no tag or digest; give tags in 'tags'");
  target.tags = fields.TextList("tags", image::Builds::kMaxTags, 4 * kKiB)
                    .value_or(std::vector<std::string>{"latest"});
  target.shape = ReadShape(fields.Object("resources"), shape);
  target.settings.description = fields.Text("description", kKiB);
  target.settings.pool_size = fields.Int("pool_size", 0, sandbox::TemplateTags::kMaxPoolSize);
  if (fields.Raw("default_network_policy") != nullptr)
    target.settings.policy.emplace(policy::ReadDocument(fields.Object("default_network_policy")));
  return target;
}

std::optional<Startup> ReadStartup(ObjectReader& fields) {
  const auto command = [&](std::string_view key) {
    return fields.TextList(key, 256, 32 * kKiB).value_or(std::vector<std::string>());
  };
  Startup startup{command("start_command"), command("ready_command")};
  if (startup.command.empty() && startup.ready_check.empty()) return std::nullopt;
  return startup;
}

// Returns the id of the upload that it names, if any.
std::optional<std::string> ReadSource(ObjectReader& fields, BuildSpec& spec) {
  const auto reference = fields.Text("image", image::kMaxReferenceBytes);
  const auto archive = fields.Text("archive", kMaxNameBytes);
  const auto context = fields.Text("context", kMaxNameBytes);
  spec.dockerfile_text = fields.Text("dockerfile_text", image::kMaxDockerfileBytes).value_or("");
  const bool builds = context || !spec.dockerfile_text.empty();
  if (int{reference.has_value()} + int{archive.has_value()} + int{builds} != 1)
    fields.Reject("image", "give exactly one of image, archive and context");
  spec.source = builds    ? BuildSpec::Source::kDockerfile
                : archive ? BuildSpec::Source::kArchive
                          : BuildSpec::Source::kRegistry;
  spec.image =
      reference.value_or(fields.Text("archive_image", image::kMaxReferenceBytes).value_or(""));
  spec.dockerfile = fields.Text("dockerfile", kMaxPathBytes).value_or("");
  spec.arguments = ReadEnvironment(fields, "build_args");
  spec.target = fields.Text("target", kMaxNameBytes).value_or("");
  spec.templates = fields.TextList("from_templates", image::kMaxTemplates, 16 * kKiB)
                       .value_or(std::vector<std::string>());
  for (const std::string& name : spec.templates) {
    if (!builds || name.empty() || name.find_first_of("@/") != name.npos)
      fields.Reject("from_templates", "are the names that a Dockerfile uses, as NAME or NAME:TAG");
  }
  if (!archive && fields.Has("archive_image")) fields.Reject("archive_image", "needs an archive");
  if (!spec.dockerfile.empty() && (!context || !spec.dockerfile_text.empty()))
    fields.Reject("dockerfile", "needs a context, and no dockerfile_text");
  if (!builds && (!spec.arguments.empty() || !spec.target.empty()))
    fields.Reject(spec.target.empty() ? "build_args" : "target", "needs a Dockerfile");
  return archive ? archive : context;
}

void ReadAccess(ObjectReader& fields, BuildSpec& spec) {
  if (fields.Raw("network_policy") != nullptr) {
    spec.policy = policy::ReadDocument(fields.Object("network_policy"));
    if (spec.policy.ask)
      fields.Reject("network_policy", "a build cannot ask, because nobody sees its questions");
    if (!spec.policy.tls_interception) spec.policy.tls_interception = true;
  }
  for (ObjectReader& each : fields.ObjectList("registry_credentials", image::kMaxLogins)) {
    spec.logins.push_back({each.Text(each.Need("registry"), 300).value_or(""),
                           each.Text(each.Need("username"), kMaxUserBytes).value_or(""),
                           each.Text(each.Need("password"), 8 * kKiB).value_or("")});
  }
}

Async<Reply> Upload(Call* call) {
  const image::Uploads::Source body = [call] { return call->exchange->ReadBodyPiece(); };
  CO_TRY_ASSIGN(const image::ArchivePtr archive,
                co_await call->services->builds->uploads().Receive(call->org, "", body));
  co_return Reply{201, {{"id", archive->digest}, {"size_bytes", archive->bytes}}};
}

Async<Reply> CreateBuild(Call* call) {
  image::Builds* builds = call->services->builds;
  // A retry finds its build even if the upload has gone since.
  const BuildId id = BuildId::FromUuid(call->request.uuid()).value_or(BuildId());
  if (const Result<Build> earlier = co_await builds->Get(call->org, id))
    co_return Reply{202, DescribeBuild(*earlier)};

  ObjectReader fields(call->body);
  image::BuildTarget target = ReadTarget(
      fields, call->services->worker->templates().DefaultShapeOf(runtime::kBaseTemplate));
  BuildSpec spec;
  const std::optional<std::string> upload = ReadSource(fields, spec);
  ReadAccess(fields, spec);
  spec.no_cache = fields.Bool("no_cache").value_or(false);
  spec.pull = fields.Bool("pull").value_or(false);
  spec.startup = ReadStartup(fields);
  CO_TRY(fields.Finish());
  if (upload) {
    CO_TRY_ASSIGN(spec.inputs.emplace_back().archive,
                  co_await builds->uploads().Find(call->org, *upload));
  }
  const NetworkSpec network{.policy = spec.policy};
  CO_TRY(co_await call->services->networks->Check(call->org, network, {}));
  CO_TRY_ASSIGN(const Build build, co_await builds->Submit(call->org, call->request,
                                                           std::move(target), std::move(spec)));
  co_return Reply{202, DescribeBuild(build)};
}

Async<Reply> ListBuilds(Call* call) {
  CO_TRY_ASSIGN(const Page page, Page::From(*call, "builds"));
  CO_TRY_ASSIGN(auto found,
                co_await call->services->builds->List(call->org, page.after, page.limit + 1));
  co_return page.Respond(*call, std::move(found), DescribeBuild,
                         [](const Build& build) { return build.id.str(); });
}

Async<Reply> GetBuild(Call* call) {
  CO_TRY_ASSIGN(const BuildId id, BuildOf(*call));
  CO_TRY_ASSIGN(const Build build,
                co_await call->services->builds->Get(call->org, id, call->PreferredDeadline()));
  co_return Reply{.body = DescribeBuild(build)};
}

Async<Reply> CancelBuild(Call* call) {
  CO_TRY_ASSIGN(const BuildId id, BuildOf(*call));
  CO_TRY(ObjectReader(call->body).Finish());
  CO_TRY_ASSIGN(const Build build, co_await call->services->builds->Cancel(call->org, id));
  co_return Reply{.body = DescribeBuild(build)};
}

class BuildFrames final : public FrameSource {
 public:
  BuildFrames(const Call* call, BuildId id, int64_t after)
      : call_(call), id_(std::move(id)), after_(after) {}

  Async<std::vector<Frame>> Next() override {
    image::Builds* builds = call_->services->builds;
    if (std::exchange(begun_, true)) co_await builds->AwaitLines(id_, after_, After(5s));
    CO_TRY_ASSIGN(const Build build, co_await builds->Get(call_->org, id_));
    CO_TRY_ASSIGN(const auto lines, co_await builds->Lines(id_, after_, kLinesAtOnce));
    std::vector<Frame> frames;
    for (const BuildLine& line : lines) {
      after_ = line.number;
      frames.emplace_back(MakeFrame("log", {{"entry", DescribeLine(line)}})).id = after_;
    }
    ended_ = build.completed_at && lines.size() < kLinesAtOnce;
    if (ended_) {
      frames.push_back(MakeFrame("build", {{"build", DescribeBuild(build)}}));
      frames.push_back(ClosedFrame("backend_closed"));
    } else if (lines.empty()) {
      // If its end could not be stored, nothing above has waited.
      co_await Sleep(50ms);
    }
    co_return frames;
  }

 private:
  const Call* call_;
  BuildId id_;
  int64_t after_;
  bool begun_ = false;
};

Async<Reply> GetLog(Call* call) {
  CO_TRY_ASSIGN(const BuildId id, BuildOf(*call));
  CO_TRY_ASSIGN(const Page page, Page::From(*call, "build-log " + id.str()));
  CO_TRY_ASSIGN(const uint64_t resumed, ResumePoint(*call));
  const int64_t after = ParseInt<int64_t>(page.after).value_or(resumed);
  CO_TRY(co_await call->services->builds->Get(call->org, id));
  if (WantsEvents(*call))
    co_return EventStream(call, 200, std::make_shared<BuildFrames>(call, id, after));
  CO_TRY_ASSIGN(auto lines, co_await call->services->builds->Lines(id, after, page.limit + 1));
  co_return page.Respond(*call, std::move(lines), DescribeLine,
                         [](const BuildLine& line) { return StrCat(line.number); });
}

Async<Reply> DropCache(Call* call) {
  CO_TRY(co_await call->services->builds->DropCache(call->org));
  co_return Acknowledged();
}

}  // namespace

std::vector<Route> BuildRoutes() {
  return {
      {"POST /v1/build-uploads", Upload, kMember, kAnyWorker, kStreamed, kRunsAgain},
      {"POST /v1/builds", CreateBuild, kMember, kNewBuild, kJson, kSameRequest},
      {"GET /v1/builds?limit&cursor", ListBuilds, kViewer, kAnyWorker, kNoBody, kRunsAgain},
      {"GET /v1/builds/{id}", GetBuild, kViewer, kBuild, kNoBody, kRunsAgain},
      {"POST /v1/builds/{id}/cancel", CancelBuild, kMember, kBuild, kJson, kRunsAgain},
      {"GET /v1/builds/{id}/logs?limit&cursor&last_event_id", GetLog, kMember, kBuild, kNoBody,
       kRunsAgain},
      {"DELETE /v1/build-cache", DropCache, kMember, kAnyWorker, kJson, kRunsAgain},
  };
}

}  // namespace space::api::native
