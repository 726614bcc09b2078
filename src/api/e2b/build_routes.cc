// Template.build: asking for a build, sending its files, starting it and polling it. A template's
// id is its name, and a build's is a bare UUID.
#include <algorithm>

#include "api/e2b/build_steps.h"
#include "api/e2b/route.h"
#include "image/builds.h"

namespace space::api::e2b {
namespace {

constexpr int64_t kLinesAtOnce = 100;

std::string UploadKey(std::string_view hash) { return StrCat("files of the hash ", hash); }

// What the token in an upload's URL is for.
std::string UploadSubject(const OrgId& org, std::string_view hash) {
  return StrCat("upload ", org.str(), ' ', hash);
}

Result<image::BuildTarget> ReadTarget(const Call& call) {
  ObjectReader fields(call.body);
  const std::string alias = fields.Text("alias", 512).value_or("");
  const std::string name = fields.Text("name", 512).value_or(alias);
  const std::vector<std::string> tags = fields.TextList("tags", image::Builds::kMaxTags, 4 * kKiB)
                                            .value_or(std::vector<std::string>());
  image::BuildTarget target{
      .shape = call.services->worker->templates().DefaultShapeOf(runtime::kBaseTemplate)};
  Shape& shape = target.shape;
  shape.vcpu = fields.Int("cpuCount", kSmallestShape.vcpu, kLargestShape.vcpu).value_or(shape.vcpu);
  shape.memory_mib = fields.Int("memoryMB", kSmallestShape.memory_mib, kLargestShape.memory_mib)
                         .value_or(shape.memory_mib);
  // The image is on a disk of its own, but the file system takes its share.
  const int64_t free = fields.Int("minFreeDiskMb", 0, kLargestShape.disk_mib / 2).value_or(0);
  shape.disk_mib = std::max<int64_t>(shape.disk_mib, free + free / 16 + kSmallestShape.disk_mib);
  fields.Raw("teamID");
  for (const char* key : {"maxCpuCount", "maxMemoryMB"}) RejectIfUsed(fields, key);
  TRY(fields.Finish());

  TRY_ASSIGN(const std::string id, ParseSnapshotId(name));
  target.name = NameIn(id);
  if (tags.empty() || name.find(':') != std::string::npos) target.tags.emplace_back(TagIn(id));
  for (const std::string& tag : tags) {
    if (std::ranges::count(target.tags, ToLower(tag)) == 0) target.tags.push_back(ToLower(tag));
  }
  return target;
}

Async<Reply> RequestBuild(Call* call) {
  CO_TRY_ASSIGN(image::BuildTarget target, ReadTarget(*call));
  CO_TRY_ASSIGN(const Build build, co_await call->services->builds->Submit(
                                       call->org, call->request, std::move(target), std::nullopt));
  const json::array names(1, json::value(build.name));
  co_return Reply{202, json::object{{"templateID", build.name},
                                    {"buildID", build.id.uuid()},
                                    {"public", false},
                                    {"names", names},
                                    {"aliases", names},
                                    {"tags", json::array(build.tags.begin(), build.tags.end())}}};
}

Result<std::string> HashOf(const Call& call) {
  if (IsFilesHash(call.parameters.back())) return call.parameters.back();
  return MakeError(ErrorKind::kInvalid, Quote(call.parameters.back()), " is not a hash of files");
}

// Clients send no key to the URL, so it carries its own.
Async<Reply> GetUploadUrl(Call* call) {
  CO_TRY_ASSIGN(const std::string hash, HashOf(*call));
  CO_TRY_ASSIGN(const bool present,
                co_await call->services->builds->uploads().Has(call->org, UploadKey(hash)));
  const std::string token = call->services->signer->MakeStreamToken(
      call->principal.key_id(), UploadSubject(call->org, hash), Now() + image::Uploads::kLifetime);
  const http::Exchange& exchange = *call->exchange;
  const std::string url =
      StrCat(exchange.secure() ? "https://" : "http://", exchange.Header("Host").value_or(""),
             "/templates/uploads/files/", hash, "?org=", call->org.str(), "&token=", token);
  co_return Reply{201, json::object{{"present", present}, {"url", url}}};
}

Async<Reply> PutFiles(Call* call) {
  CO_TRY_ASSIGN(const std::string hash, HashOf(*call));
  const OrgId org = OrgId::Parse(call->Query("org")).value_or(OrgId());
  const Result<KeyId> holder = call->services->signer->ReadStreamToken(
      call->Query("token"), UploadSubject(org, hash), Now());
  if (!holder)
    co_return MakeError(ErrorKind::kUnauthorized, "the upload's URL is wrong or has expired");
  CO_TRY(co_await call->services->access->AdmitHolder(call->exchange, *holder));
  call->exchange->trace().org = org;
  const image::Uploads::Source body = [call] { return call->exchange->ReadBodyPiece(); };
  CO_TRY(co_await call->services->builds->uploads().Receive(org, UploadKey(hash), body));
  co_return Reply{200, json::object()};
}

Async<Build> FindBuild(const Call* call) {
  if (const std::optional<BuildId> id = BuildId::FromUuid(call->parameters.back())) {
    Result<Build> build = co_await call->services->builds->Get(call->org, *id);
    if (!build || build->name == call->parameters.front()) co_return build;
  }
  co_return MakeError(ErrorKind::kNotFound, "the template ", Quote(call->parameters.front()),
                      " has no build ", Quote(call->parameters.back()));
}

Async<> Start(const Call* call, BuildId id) {
  image::Builds* builds = call->services->builds;
  CO_TRY_ASSIGN(image::BuildSpec spec, ParseBuild(call->body, id.uuid()));
  for (image::BuildInput& input : spec.inputs) {
    CO_TRY_ASSIGN(input.archive,
                  co_await builds->uploads().Find(call->org, UploadKey(input.folder)));
  }
  co_return co_await builds->Start(call->org, id, std::move(spec));
}

Async<Reply> StartBuild(Call* call) {
  CO_TRY_ASSIGN(const Build build, co_await FindBuild(call));
  const Result<> started = co_await Start(call, build.id);
  if (started) co_return Reply{.status = 202};
  // Its client gives up here, and it would count against the organisation while it waited.
  if (build.state == BuildState::kWaiting && started.error().kind != ErrorKind::kConflict)
    std::ignore = co_await call->services->builds->Cancel(call->org, build.id);
  co_return started.error();
}

std::string_view StatusOfBuild(BuildState state) {
  switch (state) {
    case BuildState::kWaiting:
    case BuildState::kQueued: return "waiting";
    case BuildState::kBuilding: return "building";
    case BuildState::kSucceeded: return "ready";
    case BuildState::kFailed:
    case BuildState::kCanceled: break;
  }
  return "error";
}

Async<Reply> GetStatus(Call* call) {
  CO_TRY_ASSIGN(const int64_t offset, call->QueryNumber("logsOffset", 0, 0, INT32_MAX));
  CO_TRY_ASSIGN(const int64_t limit, call->QueryNumber("limit", kLinesAtOnce, 0, kLinesAtOnce));
  CO_TRY_ASSIGN(const Build build, co_await FindBuild(call));
  CO_TRY_ASSIGN(const auto lines, co_await call->services->builds->Lines(build.id, offset, limit));
  json::array texts;
  json::array entries;
  for (const BuildLine& line : lines) {
    texts.emplace_back(line.text);
    entries.push_back(json::object{
        {"timestamp", FormatTimestamp(line.time)}, {"level", "info"}, {"message", line.text}});
  }
  json::object status{{"templateID", build.name},
                      {"buildID", build.id.uuid()},
                      {"status", StatusOfBuild(build.state)},
                      {"logs", std::move(texts)},
                      {"logEntries", std::move(entries)}};
  if (!build.error.empty()) {
    const std::string step = build.step_number == Build::kAfterSteps ? "finalize"
                             : build.step_number == 0                ? "base"
                                                                     : StrCat(build.step_number);
    status["reason"] = json::object{{"message", build.error}, {"step", step}};
  }
  co_return Reply{200, std::move(status)};
}

}  // namespace

std::vector<Route> BuildRoutes() {
  return {
      {"POST /v3/templates", RequestBuild, kMember, kNewBuild, kJson, kSameRequest},
      {"GET /templates/{id}/files/{hash}", GetUploadUrl, kMember, kAnyWorker, kJson, kRunsAgain},
      {"PUT /templates/{id}/files/{hash}?org&token", PutFiles, kToken, kAnyWorker, kStreamed,
       kRunsAgain},
      {"POST /v2/templates/{id}/builds/{build}", StartBuild, kMember, kBuild, kJson, kRunsAgain},
      {"GET /templates/{id}/builds/{build}/status?logsOffset&limit", GetStatus, kMember, kBuild,
       kJson, kRunsAgain},
  };
}

}  // namespace space::api::e2b
