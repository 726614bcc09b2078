// `space preview` and `port-forward`: reaching a sandbox's ports.
#include "cli/client/client_command.h"
#include "cli/commands/commands.h"
#include "http/tunnel.h"
#include "sandbox/access/ports.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

constexpr std::string_view kLoopback = "127.0.0.1";

struct PortPair {
  std::optional<uint16_t> local;  // None: the guest's number, if that is free.
  uint16_t guest = 0;
};

Result<PortPair> ParsePortPair(std::string_view text) {
  const std::vector<std::string_view> parts = Split(text, ':');
  if (parts.size() > 2) {
    return MakeError(ErrorKind::kInvalid, Quote(text),
                     " is not [LOCAL:]GUEST, such as 8080:80; it listens only on ", kLoopback);
  }
  PortPair pair;
  TRY_ASSIGN(pair.guest, sandbox::ParsePort(parts.back()));
  if (parts.size() == 1) return pair;
  const bool any = parts.front().empty() || parts.front() == "0";
  TRY_ASSIGN(pair.local, any ? Result<uint16_t>(0) : sandbox::ParsePort(parts.front()));
  return pair;
}

Result<Fd> Listen(const PortPair& ports) {
  Result<Fd> listener = ListenTcp({std::string(kLoopback), ports.local.value_or(ports.guest)});
  return listener || ports.local ? std::move(listener) : ListenTcp({std::string(kLoopback), 0});
}

class Forwarder {
 public:
  Forwarder(const Executor& executor, Fd listener, ApiClient* client, std::string target)
      : listener_(executor, std::move(listener)),
        client_(client),
        target_(std::move(target)),
        connections_(executor) {}

  // Until a connection finds that the sandbox is gone, or the key is no longer valid.
  Task<Error> Run() {
    while (!gone_) {
      Result<std::unique_ptr<Stream>> local = co_await Accept(&listener_);
      if (local) {
        connections_.Spawn(Carry(std::move(*local)));
      } else if (!gone_) {
        term::Notify(local.error().message);
        co_await Sleep(1s);
      }
    }
    co_return *gone_;
  }

 private:
  Task<> Carry(std::shared_ptr<Stream> local) {
    const auto socket = co_await client_->OpenWebSocket(target_);
    if (socket) co_return co_await http::RunTunnel(*socket, std::move(local));
    if (socket.error().kind != ErrorKind::kNotFound && socket.error().Detail("status") != "401")
      co_return term::Notify(socket.error().message);
    gone_ = socket.error();
    listener_.Close();
  }

  AsyncFd listener_;
  ApiClient* client_;
  std::string target_;
  std::optional<Error> gone_;
  TaskGroup connections_;
};

class PortForwardCommand final : public ClientCommand {
  const std::string& sandbox_ = SandboxArgument();
  const std::string& typed_ports_ =
      Positional("PORTS", "[LOCAL:]GUEST; a LOCAL of 0 takes a free port");
  PortPair ports_;

  Result<> Prepare() override {
    TRY_ASSIGN(ports_, ParsePortPair(typed_ports_));
    return Ok();
  }

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const std::string path, co_await client->FindSandbox(sandbox_));
    CO_TRY(co_await client->Call("GET", path));
    CO_TRY_ASSIGN(Fd listener, Listen(ports_));
    CO_TRY_ASSIGN(const HostPort address, LocalAddress(listener.get()));
    term::PrintLine(address.ToString());
    Forwarder forwarder(co_await asio::this_coro::executor, std::move(listener), client,
                        StrCat(path, "/ports/", ports_.guest, "/connect"));
    co_return co_await forwarder.Run();
  }
};

class PreviewCommand final : public ClientCommand {
  const std::string& sandbox_ = SandboxArgument();
  const std::string& port_ = Positional("PORT", "The port that it listens on");
  const bool& make_public_ = Flag("--public", "Need no token: anyone with the URL gets in");
  const bool& close_ =
      Flag("--close", "Void the URL, and cut its connections", {.excludes = {"--public"}});
  const Output& output_ = Shared(DeclareOutput);

  Result<> Prepare() override { return sandbox::ParsePort(port_).status(); }

  Async<int> Call(ApiClient* client) override {
    CO_TRY_ASSIGN(const std::string path, co_await client->FindSandbox(sandbox_));
    json::object body;
    if (make_public_) body["visibility"] = "public";
    const std::string target = StrCat(path, "/ports/", port_, close_ ? "/close" : "/open");
    CO_TRY_ASSIGN(const json::object reply, co_await client->Call("POST", target, std::move(body)));
    const json::object& exposure = ObjectAt(reply, "exposure");
    if (output_.json) {
      term::PrintJson(exposure);
    } else if (!close_) {
      term::PrintLine(Printable(StringAt(exposure, "browser_url")));
    }
    co_return 0;
  }
};

}  // namespace

void AddPortCommands(Syntax& parent) {
  parent.Add<PreviewCommand>("preview", "Print a URL for a web server in a sandbox");
  parent.Add<PortForwardCommand>("port-forward", "Forward a local TCP port into a sandbox").footer =
      "It prints where it listens, and runs until it is interrupted:\n"
      "  space port-forward mybox 15432:5432";
}

}  // namespace space::cli
