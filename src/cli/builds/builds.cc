#include "cli/builds/builds.h"

#include <unistd.h>

#include <csignal>
#include <deque>
#include <thread>

#include "cli/builds/build_context.h"
#include "cli/requests/template_bodies.h"
#include "io/stream.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

constexpr size_t kLinesAfterQuietFailure = 50;

void PrintLog(std::string_view line) { std::ignore = WriteAll(STDERR_FILENO, StrCat(line, '\n')); }

Task<> CancelAndExit(ApiClient client, std::string id, int signal) {
  term::Notify("cancelling the build");
  const Result<json::object> build =
      co_await client.Call("POST", StrCat("/v1/builds/", id, "/cancel"));
  term::Notify(
      build ? Printable(StrCat("the build ", id, " has ended as ", StringAt(*build, "state")))
            : build.error().In("the build may still be running").message);
  _exit(128 + signal);
}

// The first signal cancels the build. The second does not wait for that.
Task<> WatchSignals(AsyncFd* signals, TaskGroup* tasks, ApiClient client, std::string id) {
  const int signal = (co_await term::NextSignal(signals)).value_or(0);
  if (signal == 0) co_return;
  tasks->Spawn(CancelAndExit(std::move(client), std::move(id), signal));
  if (co_await term::NextSignal(signals)) _exit(128 + signal);
}

Async<> Pull(ApiClient* client, std::string image, std::string name, bool quiet) {
  const BuildArguments pull = {.names = {std::move(name)},
                               .pull = true,
                               .settings = {.description = "Pulled from " + image}};
  CO_TRY_ASSIGN(json::object body, BuildBody(pull));
  term::Notify("pulling " + image);
  body["image"] = image;
  SetLogins(body, UseOfImage(image));
  co_return (co_await RunBuild(client, std::move(body), quiet)).status();
}

}  // namespace

Async<std::string> UploadArchive(ApiClient* client, int file) {
  CO_TRY_ASSIGN(const json::object upload,
                co_await client->Upload("/v1/build-uploads", file, "POST"));
  co_return StringAt(upload, "id");
}

Async<std::string> UploadFolder(ApiClient* client, std::string folder, IgnoreRules ignored) {
  CO_TRY_ASSIGN(Pipe pipe, MakePipe());
  Result<> written;
  std::thread writer([&] {
    written = WriteFolderArchive(folder, ignored, pipe.write.get());
    pipe.write.Reset();
  });
  Result<std::string> id = co_await UploadArchive(client, pipe.read.get());
  pipe.read.Reset();
  writer.join();
  if (id && !written) co_return written.error();
  co_return id;
}

Async<json::object> FollowBuild(ApiClient* client, std::string id,
                                std::function<void(std::string)> consume) {
  json::object build;
  int64_t last_line = -1;
  const auto take = [&](const json::object& frame) -> Result<> {
    const std::string type = StringAt(frame, "type");
    const json::object& entry = ObjectAt(frame, "entry");
    if (type == "build") build = ObjectAt(frame, "build");
    // After a reconnect the stream starts over, so lines that were seen are skipped.
    if (type == "log" && IntAt(entry, "id") > last_line) {
      last_line = IntAt(entry, "id");
      consume(Printable(StringAt(entry, "text")));
    }
    return Ok();
  };
  CO_TRY(co_await client->ReadOutput(StrCat("/v1/builds/", id, "/logs"), take));
  if (build.empty()) co_return MakeError(ErrorKind::kUnavailable, "the log ended before the build");
  co_return build;
}

Async<json::object> RunBuild(ApiClient* client, json::object body, bool quiet) {
  const Executor executor = co_await asio::this_coro::executor;
  // Caught before the build starts, so that no signal ends this program and leaves it running.
  CO_TRY_ASSIGN(Fd caught, term::CatchSignals({SIGINT, SIGTERM, SIGHUP}));
  CO_TRY_ASSIGN(const json::object started,
                co_await client->Call("POST", "/v1/builds", std::move(body)));
  const std::string id = StringAt(started, "id");

  AsyncFd signals(executor, std::move(caught));
  TaskGroup tasks(executor);
  tasks.Spawn(WatchSignals(&signals, &tasks, client->Another(), id));
  std::deque<std::string> held;
  Result<json::object> build = co_await FollowBuild(client, id, [&](std::string line) {
    if (!quiet) PrintLog(line);
    if (quiet) held.push_back(std::move(line));
    if (held.size() > kLinesAfterQuietFailure) held.pop_front();
  });
  signals.Close();
  co_await tasks.Join();
  term::ReleaseSignals();

  if (!build) co_return build.error().In(StrCat("following the build ", Printable(id)));
  const std::string state = StringAt(*build, "state");
  if (state == "succeeded") co_return build;
  for (const std::string& line : held) PrintLog(line);
  if (state == "canceled") co_return MakeError(ErrorKind::kConflict, "the build was cancelled");
  co_return MakeError(ErrorKind::kInternal, "the build failed: ", StringAt(*build, "error"));
}

void SetLogins(json::object& body, const RegistryUse& use) {
  RegistryLogins logins = FindRegistryLogins(LoginFiles(), use);
  for (const std::string& remark : logins.remarks) term::Notify(remark);
  if (!logins.credentials.empty()) body["registry_credentials"] = std::move(logins.credentials);
}

Async<json::object> FindVariant(ApiClient* client, std::string name) {
  const Result<std::string> path = TagPath(name);
  if (!path) co_return json::object();
  Result<json::object> found = co_await client->Call("GET", *path);
  if (!found && found.error().kind == ErrorKind::kNotFound) co_return json::object();
  co_return found;
}

Async<std::string> TemplateForImage(ApiClient* client, ImageArguments image, json::object* config) {
  CO_TRY_ASSIGN(const std::string pulled, NameForImage(image.reference));
  for (const std::string& name : {image.reference, pulled}) {
    if (image.pull_when == "always") break;
    CO_TRY_ASSIGN(const json::object variant, co_await FindVariant(client, name));
    *config = ObjectAt(variant, "config");
    if (!variant.empty()) co_return name;
  }
  if (image.pull_when == "never")
    co_return MakeError(ErrorKind::kNotFound, Quote(image.reference), " has not been pulled");
  CO_TRY(co_await Pull(client, image.reference, pulled, image.quiet));
  CO_TRY_ASSIGN(const json::object variant, co_await FindVariant(client, pulled));
  *config = ObjectAt(variant, "config");
  co_return pulled;
}

Async<int> DropBuildCache(ApiClient* client) {
  CO_TRY(co_await client->Call("DELETE", "/v1/build-cache"));
  co_return 0;
}

}  // namespace space::cli
