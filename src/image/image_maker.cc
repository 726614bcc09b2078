#include "image/image_maker.h"

#include <algorithm>

#include "base/crypto.h"
#include "base/log.h"
#include "image/builtin_templates.h"

namespace space::image {
namespace {

// No user can spell a name that starts with a dot, so none can bind the login to a sandbox.
std::string SecretName(const BuildId& build, size_t login) {
  return StrCat(".build-", build.uuid(), '-', login);
}

// The registry, and where it said to log in.
Result<policy::Scope> ScopeOf(const RegistryLogin& login, const json::value& reported) {
  policy::Scope scope{.headers = {"Authorization"}};
  const json::array* hosts = reported.if_array();
  if (hosts == nullptr || hosts->empty() || hosts->size() > 2)
    return MakeError(ErrorKind::kGuest, "the builder did not say where to log in");
  for (const json::value& host : *hosts) {
    const bool known = &host == hosts->begin() && !login.registry.empty();
    const std::string_view named = host.is_string() ? std::string_view(host.get_string()) : "";
    TRY_ASSIGN(policy::Destination to, ParseRegistry(known ? login.registry : named));
    if (std::ranges::count(scope.hosts, to) == 0) scope.hosts.push_back(std::move(to));
  }
  return scope;
}

}  // namespace

Task<> ForgetLogins(egress::Secrets* secrets, OrgId org, BuildId build, size_t count) {
  for (size_t login = 0; login < count; ++login) {
    const Result<> deleted = co_await secrets->Delete(org, SecretName(build, login));
    if (!deleted && deleted.error().kind != ErrorKind::kNotFound)
      LogIfFailed(deleted, "deleting a login of ", build.str());
  }
}

sandbox::Creation ImageMaker::CleanBuilder() const {
  // Only a backstop: a builder is deleted when its build ends, or else by the next server.
  const Duration lifetime = services_->options.timeout + 10min;
  return {.spec = {.template_reference = std::string(kBuilderTemplate),
                   .shape = services_->options.shape,
                   .idle_timeout = lifetime,
                   .idle_action = IdleAction::kDelete,
                   .network = {.policy = spec_->policy},
                   .lifetime = {.span = lifetime}}};
}

json::object ImageMaker::Job() const {
  json::object job = DescribeJob(*spec_, vm_.placeholders());
  job["max_image_bytes"] = services_->options.max_image_mib * kMiB;
  return job;
}

Result<> ImageMaker::CheckReport(const json::object& report) {
  if (!report.contains("error")) return Ok();
  build_->step = Printable(StringAt(report, "step").substr(0, 256));
  const int64_t instruction = IntAt(report, "instruction");
  if (instruction >= 1 && instruction <= std::ssize(spec_->labels)) {
    const StepLabel& label = spec_->labels[instruction - 1];
    build_->step = label.text;
    build_->step_number = label.number;
  }
  return MakeError(ErrorKind::kInvalid, Printable(StringAt(report, "error").substr(0, 2000)));
}

// Many registries send clients to another host to log in. A clean VM asks which host, because a VM
// from the layer cache could name whatever host an earlier Dockerfile wanted.
Async<std::vector<policy::Placeholder>> ImageMaker::StoreLogins() {
  std::vector<policy::Placeholder> placeholders;
  if (spec_->logins.empty()) co_return placeholders;
  build_->step = "logging in";
  CO_TRY(co_await vm_.Create(CleanBuilder()));
  CO_TRY_ASSIGN(const json::object report, co_await vm_.Run("challenge", Job()));
  co_await vm_.Delete();
  CO_TRY(CheckReport(report));
  const json::array& hosts = ArrayAt(report, "hosts");
  for (size_t at = 0; at < spec_->logins.size(); ++at) {
    const RegistryLogin& login = spec_->logins[at];
    egress::SecretChange secret{.value = login.password};
    CO_TRY_ASSIGN(secret.scope, ScopeOf(login, at < hosts.size() ? hosts[at] : json::value()));
    const std::string name = SecretName(build_->id, at);
    CO_TRY(co_await services_->secrets->Put(build_->org, name, std::move(secret)));
    placeholders.push_back({.secret = name, .env = StrCat("SPACE_LOGIN_", at)});
  }
  co_return placeholders;
}

Async<> ImageMaker::StartBuilder(std::vector<policy::Placeholder> placeholders) {
  build_->step = "starting the builder";
  sandbox::Creation clean = CleanBuilder();
  clean.spec.network.placeholders = std::move(placeholders);
  CO_TRY_ASSIGN(const runtime::TemplateSpecPtr builder,
                services_->vm_host->templates().Find(kBuilderTemplate));
  const auto cache = services_->sandboxes->tags().Find(build_->org, kLayerCache, true);
  if (spec_->source == BuildSpec::Source::kDockerfile && cache &&
      (*cache)->template_digest == builder->digest && (*cache)->shape == clean.spec.shape) {
    sandbox::Creation cached = clean;
    cached.saved_template = kLayerCache;
    const Result<> started = co_await vm_.Create(std::move(cached));
    if (started || started.error().kind == ErrorKind::kCapacity) co_return started;
    co_await vm_.Delete();
    CO_TRY(watcher_->CheckWanted());
    CO_TRY(co_await watcher_->Print(
        StrCat("The layer cache cannot be used: ", started.error().message, '\n')));
  }
  co_return co_await vm_.Create(std::move(clean));
}

// Returns the builder's job, which names the files that were sent.
Async<json::object> ImageMaker::SendInputs(Parents parents) {
  build_->step = "copying files to the builder";
  for (size_t at = 0; at < spec_->inputs.size(); ++at)
    CO_TRY(co_await vm_.Put(StrCat("job/input-", at), spec_->inputs[at].archive->file.get()));
  json::object job = Job();
  json::array described;
  for (const auto& [name, parent] : parents) {
    const std::string key = ToHex(Sha256(parent->digest));
    described.push_back(json::object{
        {"name", name},
        {"key", key},
        {"config", ConfigToJson(parent->built ? parent->built->config : ImageConfig())}});
    if (!co_await vm_.Has("parents/" + key))
      CO_TRY(co_await vm_.Put(StrCat("job/", key, ".erofs"), parent->image->root.get()));
  }
  job["parents"] = std::move(described);
  co_return job;
}

// The layers before a step that failed are worth keeping. A cache that fills half the disk starts
// over.
Task<> ImageMaker::KeepLayers(const json::object* report) {
  if (spec_->source != BuildSpec::Source::kDockerfile || !spec_->keeps_layers) co_return;
  if (BoolAt(*report, "crowded")) {
    std::ignore =
        co_await services_->sandboxes->tags().DeleteHidden(build_->org, std::string(kLayerCache));
    co_return;
  }
  if (report->contains("error") && IntAt(*report, "instruction") <= 1) co_return;
  if (const Result<> saved = co_await vm_.SaveAs(std::string(kLayerCache)); !saved) {
    std::ignore = co_await watcher_->Print(
        StrCat("The layers could not be cached: ", saved.error().message, '\n'));
  }
}

Async<MadeImage> ImageMaker::MakeInVm(Parents parents) {
  CO_TRY_ASSIGN(std::vector<policy::Placeholder> placeholders, co_await StoreLogins());
  CO_TRY(co_await StartBuilder(std::move(placeholders)));
  CO_TRY_ASSIGN(const json::object job, co_await SendInputs(std::move(parents)));
  build_->step = "building";
  CO_TRY_ASSIGN(const json::object built, co_await vm_.Run("build", job));
  co_await KeepLayers(&built);
  CO_TRY(CheckReport(built));

  build_->step = "packing the image";
  build_->step_number = Build::kAfterSteps;
  CO_TRY(watcher_->CheckWanted());
  CO_TRY_ASSIGN(const json::object packed, co_await vm_.Run("pack", job));
  CO_TRY(CheckReport(packed));
  MadeImage made{.repeatable = BoolAt(built, "repeatable")};
  CO_TRY_ASSIGN(made.config, ReadConfig(ObjectAt(packed, "config")));
  CO_TRY_ASSIGN(made.root, services_->sandboxes->tags().NewImageFile());
  CO_TRY(co_await vm_.Take("job/root.erofs", made.root.get(),
                           services_->options.max_image_mib * kMiB));
  co_return made;
}

Async<MadeImage> ImageMaker::Make(Parents parents) {
  Result<MadeImage> made = co_await MakeInVm(std::move(parents));
  if (!made) made = vm_.Explain(made.error());
  co_await vm_.Delete();
  co_await ForgetLogins(services_->secrets, build_->org, build_->id, spec_->logins.size());
  co_return made;
}

}  // namespace space::image
