// `space bench`: times what a client of the API waits for.
#include <sys/mman.h>

#include <csignal>

#include "base/crypto.h"
#include "base/id.h"
#include "cli/client/client_command.h"
#include "cli/commands/bench_report.h"
#include "cli/commands/commands.h"
#include "cli/requests/request_bodies.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

constexpr std::string_view kLabel = "space-bench";
// The idle timeout that removes the sandboxes if this program is killed.
constexpr std::string_view kBenchTimeout = "15m";
constexpr Duration kRefillTimeout = 5s;
constexpr size_t kFileBytes = 16 * kMiB;
constexpr const char* kFilePath = "/space-bench";

struct BenchArguments {
  int rounds = 20;
  int concurrency = 1;
  std::string template_name = "base";
  Words only;  // The names of measures.
  int disk_mib = 1024;
  int memory_mib = 128;
};

// One of the concurrent clients.
struct Caller {
  ApiClient api;
  json::object creation;
  int file;
  const BenchArguments* arguments;
  const int* signal;  // Nonzero once the run is interrupted.
  bool grown = false;
  std::string sandbox;  // Its own sandbox, for the whole run.
  std::string made;     // The sandbox that this round made.
};

Async<> Echo(Caller* caller, std::string sandbox) {
  bool heard = false;
  bool succeeded = false;
  const auto watch = [&](const json::object& frame) -> Result<> {
    const std::string type = StringAt(frame, "type");
    if (type == "error")
      return MakeError(ErrorKind::kUnavailable, Printable(StringAt(frame, "message")));
    if (type == "stdout") heard = true;
    if (type == "process_exited") succeeded = IntAt(frame, "exit_code") == 0;
    return Ok();
  };
  json::object body = {{"command", json::array{"echo", "ready"}}, {"timeout", "1m"}};
  CO_TRY(
      co_await caller->api.ReadEvents(SandboxPath(sandbox) + "/commands", watch, std::move(body)));
  if (heard && succeeded) co_return Ok();
  co_return MakeError(ErrorKind::kInternal, "`echo` failed; does the template have it?");
}

Async<> RunEcho(Caller* caller) { return Echo(caller, caller->sandbox); }

Async<> CreateAndEcho(Caller* caller) {
  CO_TRY(co_await caller->api.Operate("POST", "/v1/sandboxes", caller->creation, &caller->made));
  co_return co_await Echo(caller, caller->made);
}

Async<> Reconnect(Caller* caller) {
  co_return (co_await caller->api.Call("GET", SandboxPath(caller->sandbox))).status();
}

Async<> SuspendOwn(Caller* caller) {
  return caller->api.Operate("POST", SandboxPath(caller->sandbox) + ":suspend", {},
                             &caller->sandbox);
}

Async<> ForkAndEcho(Caller* caller) {
  CO_TRY_ASSIGN(const json::object fork,
                co_await caller->api.AwaitOperation("POST", SandboxPath(caller->sandbox) + ":fork",
                                                    {}, &caller->sandbox));
  for (const json::value& child : ArrayAt(ObjectAt(fork, "result"), "results")) {
    if (child.is_object()) caller->made = StringAt(child.get_object(), "sandbox_id");
  }
  CO_TRY(OutcomeOf(fork));
  co_return co_await Echo(caller, caller->made);
}

Result<Fd> RandomFile(size_t bytes) {
  TRY_ASSIGN(Fd file, OwnFd(memfd_create("bench", MFD_CLOEXEC), "making a file"));
  TRY(WriteAll(file.get(), RandomBytes(bytes)));
  return file;
}

std::string FileTarget(const Caller& caller, std::string_view path) {
  return StrCat(SandboxPath(caller.sandbox), "/files?user=root&path=", path);
}

Async<> UploadTo(Caller* caller, std::string path, int from) {
  CO_TRY_ASSIGN(const Fd file, Open(DescriptorPath(from), O_RDONLY));
  co_return (co_await caller->api.Upload(FileTarget(*caller, path), file.get())).status();
}

Async<> UploadFile(Caller* caller) { return UploadTo(caller, kFilePath, caller->file); }

// New bytes each time, because a snapshot stores equal pages once.
Async<> WriteRandom(Caller* caller, std::string path, size_t bytes) {
  CO_TRY_ASSIGN(const Fd file, RandomFile(bytes));
  co_return co_await UploadTo(caller, std::move(path), file.get());
}

Async<> WriteALittle(Caller* caller) {
  return WriteRandom(caller, "/space-bench-small", 64 * kKiB);
}

// Brings its own sandbox to a working size, and saves it once.
Async<> Grow(Caller* caller) {
  if (caller->grown) co_return Ok();
  for (const auto& [folder, mib] : {std::pair("/var/tmp", caller->arguments->disk_mib),
                                    {"/dev/shm", caller->arguments->memory_mib}}) {
    for (size_t done = 0; done < mib * kMiB && *caller->signal == 0; done += kFileBytes) {
      CO_TRY(co_await WriteRandom(caller, StrCat(folder, "/space-bench-", done),
                                  std::min<size_t>(kFileBytes, mib * kMiB - done)));
    }
  }
  CO_TRY(co_await SuspendOwn(caller));
  caller->grown = true;
  co_return co_await RunEcho(caller);
}

Async<> DownloadFile(Caller* caller) {
  size_t bytes = 0;
  const auto count = [&bytes](std::string_view piece) -> Result<> {
    bytes += piece.size();
    return Ok();
  };
  CO_TRY(co_await caller->api.Download(FileTarget(*caller, kFilePath), count));
  if (bytes == kFileBytes) co_return Ok();
  co_return MakeError(ErrorKind::kInternal, "got ", bytes, " bytes of ", kFileBytes);
}

// Waits for the warm pool to refill. If it does not, the measurement goes ahead.
Async<> AwaitPool(Caller* caller) {
  CO_TRY(co_await RunEcho(caller));  // Keeps its own sandbox from timing out.
  for (const Deadline deadline = After(kRefillTimeout); !Passed(deadline);) {
    CO_TRY_ASSIGN(const json::object host, co_await caller->api.Call("GET", "/v1/host"));
    const json::object& pool = ObjectAt(host, "pool");
    if (IntAt(pool, "ready") >= IntAt(pool, "size")) break;
    co_await Sleep(50ms);
  }
  co_return Ok();
}

Async<> DeleteSandbox(ApiClient* api, std::string id) {
  const Result<> deleted = co_await api->Operate("DELETE", SandboxPath(id), {}, &id);
  co_return deleted || deleted.error().kind == ErrorKind::kNotFound ? Ok() : deleted;
}

Async<> DiscardMade(Caller* caller) {
  if (caller->made.empty()) co_return Ok();
  co_return co_await DeleteSandbox(&caller->api, std::exchange(caller->made, ""));
}

using Step = Async<> (*)(Caller*);

struct Measure {
  std::string_view name;
  Step timed;
  Step before_each = nullptr;
  Step before_all = nullptr;
  size_t bytes = 0;
};

constexpr std::array<Measure, 11> kMeasures = {{
    {.name = "create", .timed = CreateAndEcho, .before_each = AwaitPool},
    {.name = "command", .timed = RunEcho, .before_all = AwaitPool},
    {.name = "reconnect", .timed = Reconnect},
    {.name = "suspend", .timed = SuspendOwn, .before_each = WriteALittle},
    {.name = "wake", .timed = RunEcho, .before_each = SuspendOwn},
    {.name = "fork", .timed = ForkAndEcho},
    {.name = "upload", .timed = UploadFile, .bytes = kFileBytes},
    {.name = "download", .timed = DownloadFile, .before_all = UploadFile, .bytes = kFileBytes},
    {.name = "large-suspend", .timed = SuspendOwn, .before_each = WriteALittle, .before_all = Grow},
    {.name = "large-wake", .timed = RunEcho, .before_each = SuspendOwn, .before_all = Grow},
    {.name = "large-fork", .timed = ForkAndEcho, .before_all = Grow},
}};

class Benchmark {
 public:
  Benchmark(const Executor& executor, ApiClient* api, const BenchArguments* arguments, bool as_json,
            Fd signals)
      : api_(api),
        arguments_(arguments),
        as_json_(as_json),
        signals_(executor, std::move(signals)),
        watcher_(executor),
        steps_(executor) {}

  Async<int> Run() {
    CO_TRY_ASSIGN(const json::object host, co_await api_->Call("GET", "/v1/host"));
    watcher_.Spawn(WatchSignals());
    const Result<> measured = co_await MeasureAll();
    const Result<> removed = co_await RemoveAll();
    signals_.Close();
    co_await watcher_.Join();
    if (!removed)
      term::Notify(
          removed.error().In(StrCat("run `space rm -l ", label(), "` to clean up")).message);
    if (signal_ != 0) co_return 128 + signal_;
    CO_TRY(measured);
    if (as_json_) {
      term::PrintJson(TimingsJson(host, results_));
    } else {
      term::PrintLine(Printable(DescribeRuntime(host)));
      term::PrintTable(TimingsTable(results_));
    }
    const bool failed = std::ranges::any_of(results_, &Timings::failures);
    co_return failed || !removed ? 1 : 0;
  }

 private:
  std::string label() const { return StrCat(kLabel, '=', id_); }

  // Requests that have begun run to their end, so that no sandbox appears after the sweep.
  Task<> WatchSignals() {
    signal_ = (co_await term::NextSignal(&signals_)).value_or(0);
    term::ReleaseSignals();
    if (signal_ != 0) term::Notify("removing the sandboxes; interrupt again to leave them");
  }

  Async<> MeasureAll() {
    CO_TRY_ASSIGN(const Fd file, RandomFile(kFileBytes));
    const json::object creation = {{"template", arguments_->template_name},
                                   {"metadata", json::object{{kLabel, id_}}},
                                   {"idle_timeout", kBenchTimeout},
                                   {"idle_action", "delete"}};
    // These also boot the template, if this is its first use.
    while (std::ssize(callers_) < arguments_->concurrency && signal_ == 0) {
      Caller& caller = callers_.emplace_back(
          Caller{api_->Another(), creation, file.get(), arguments_, &signal_});
      CO_TRY(co_await CreateAndEcho(&caller));
      caller.sandbox = std::exchange(caller.made, "");
    }
    const std::vector<std::string>& only = arguments_->only;
    for (const Measure& measure : kMeasures) {
      if (only.empty() || std::ranges::count(only, measure.name) > 0) co_await Sample(measure);
    }
    co_return Ok();
  }

  Task<> Sample(Measure measure) {
    results_.push_back({.measure = std::string(measure.name), .bytes = measure.bytes});
    if (!co_await Together(measure.before_all, false)) co_return;
    for (int round = 0; round < arguments_->rounds && signal_ == 0; ++round) {
      if (co_await Together(measure.before_each, false)) co_await Together(measure.timed, true);
      co_await Together(DiscardMade, false);
    }
  }

  // Every caller takes the step at once. True if it succeeded for all.
  Task<bool> Together(Step step, bool timed) {
    const int failures = results_.back().failures;
    if (step == nullptr || signal_ != 0) co_return true;
    for (Caller& caller : callers_) steps_.Spawn(Take(step, &caller, timed));
    co_await steps_.Join();
    co_return results_.back().failures == failures;
  }

  Task<> Take(Step step, Caller* caller, bool timed) {
    const auto start = std::chrono::steady_clock::now();
    const Result<> outcome = co_await step(caller);
    const std::chrono::duration<double, std::milli> taken =
        std::chrono::steady_clock::now() - start;
    Timings& timings = results_.back();
    if (outcome && timed) timings.milliseconds.push_back(taken.count());
    if (!outcome && ++timings.failures == 1)
      term::Notify(outcome.error().In(timings.measure).message);
  }

  Async<> RemoveAll() {
    const http::Fields query = LabelQuery({label()});
    CO_TRY_ASSIGN(const json::array left, co_await api_->ListAll("/v1/sandboxes", query));
    for (const json::value& sandbox : left)
      CO_TRY(co_await DeleteSandbox(api_, StringAt(sandbox.get_object(), "id")));
    co_return Ok();
  }

  ApiClient* api_;
  const BenchArguments* arguments_;
  bool as_json_;
  const std::string id_ = NewUuid();
  std::list<Caller> callers_;
  std::vector<Timings> results_;
  AsyncFd signals_;
  int signal_ = 0;
  TaskGroup watcher_;
  TaskGroup steps_;
};

void DeclareBench(Syntax& syntax, BenchArguments* arguments) {
  syntax.Option("--rounds", "N", &arguments->rounds,
                "Samples of each measure, for each client [20]", {.range = {{1, 10'000}}});
  syntax.Option("-c,--concurrency", "N", &arguments->concurrency, "Clients that act at once [1]",
                {.range = {{1, 256}}});
  syntax.Option("--template", "NAME", &arguments->template_name,
                "What the sandboxes start from [base]");
  syntax.Option("--only", "MEASURE", &arguments->only,
                "create, command, reconnect, suspend, wake, fork, upload, download, "
                "large-suspend, large-wake or large-fork");
  syntax.Option("--disk-mib", "N", &arguments->disk_mib, "Files in a large sandbox [1024]",
                {.range = {{0, 1 << 20}}});
  syntax.Option("--memory-mib", "N", &arguments->memory_mib,
                "Memory in use in a large sandbox [128]", {.range = {{0, 1 << 20}}});
}

class BenchCommand final : public ClientCommand {
  BenchArguments& arguments_ = Shared(DeclareBench);
  const Output& output_ = Shared(DeclareOutput);

  Result<> Prepare() override {
    TRY(RequireUtf8({arguments_.template_name}));
    for (const std::string& name : arguments_.only) {
      if (std::ranges::count(kMeasures, name, &Measure::name) == 0)
        return MakeError(ErrorKind::kInvalid, "no measure ", Quote(name),
                         "; see `space bench --help`");
    }
    return Ok();
  }

  bool MayInitialise() const override { return true; }

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(Fd signals, term::CatchSignals({SIGINT, SIGTERM, SIGHUP}));
    Benchmark benchmark(co_await asio::this_coro::executor, client, &arguments_, output_.json,
                        std::move(signals));
    co_return co_await benchmark.Run();
  }
};

}  // namespace

void AddBenchCommand(Syntax& parent) {
  parent.Add<BenchCommand>("bench", "Measure how fast this server is").footer =
      "It removes the sandboxes that it makes, and exits with 1 if anything failed.";
}

}  // namespace space::cli
