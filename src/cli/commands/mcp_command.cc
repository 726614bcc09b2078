// `space mcp`: MCP on stdin and stdout. It passes each request on to the server's /mcp, with the
// terms that its options have fixed, so the tools exist only there.
#include "api/mcp/terms.h"
#include "cli/client/client_command.h"
#include "cli/commands/commands.h"
#include "cli/requests/network_options.h"
#include "cli/requests/request_bodies.h"
#include "cli/streams/foreground.h"
#include "io/input.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

namespace mcp = api::mcp;

// A line that is too long for the server is still read, so that the error can carry its id.
constexpr size_t kLongestLine = 32 * kMiB;
constexpr size_t kLargestResponse = 16 * kMiB;
constexpr Duration kSendTimeout = 1min;
// Longer than a wake and the longest call together.
constexpr Duration kResponseTimeout = 20min;

Result<std::string> TermsHeader(SandboxArguments arguments) {
  TRY(arguments.network.ReadPolicyFile());
  TRY_ASSIGN(const json::object body, SandboxBody(arguments));
  json::object terms;
  for (const auto& [name, value] : body) {
    if (value != "" && value != json::object()) terms[name] = value;
  }
  std::string header = mcp::EncodeHeader(ToJson(std::move(terms)));
  TRY(mcp::Terms::Of({{std::string(mcp::kTermsHeader), header}}));
  return header;
}

void Refuse(const mcp::Message& request, const mcp::Fault& fault) {
  term::PrintJsonLine(mcp::Reject(request, fault).body);
}

class Bridge {
 public:
  Bridge(const Executor& executor, Endpoint endpoint, std::string terms)
      : endpoint_(std::move(endpoint)), terms_(std::move(terms)), tasks_(executor) {}

  // Until the input ends.
  Async<> Run(Stream* stream) {
    Input input(stream, kLongestLine);
    for (size_t searched = 0;;) {
      const std::string_view text = input.view();
      if (const size_t end = text.find('\n', searched); end != std::string_view::npos) {
        if (!Trim(text.substr(0, end)).empty()) Take(text.substr(0, end));
        input.Consume(end + 1);
        searched = 0;
        continue;
      }
      if (input.ended()) co_return Ok();
      searched = text.size();
      if (const Result<> read = co_await input.Fill(kNever); !read)
        co_return read.error().In("reading a line of stdin");
    }
  }

  Task<> CancelAll() {
    for (const auto& [id, pending] : pending_) pending->Cancel();
    return tasks_.Join();
  }

 private:
  struct Pending {
    std::unique_ptr<Stream> connection;
    bool cancelled = false;

    void Cancel() {
      cancelled = true;
      if (connection) connection->Close();
    }
  };
  using PendingPtr = std::shared_ptr<Pending>;

  void Take(std::string_view line) {
    mcp::Message message = mcp::Message::Parse(line);
    if (message.fault) return Refuse(message, *message.fault);
    if (message.id.is_null()) {
      if (message.method == "notifications/cancelled") Cancel(message.params["requestId"]);
      return;
    }
    std::string obstacle;
    if (line.size() > mcp::kMaxMessageBytes)
      obstacle = StrCat("the request is larger than ", mcp::kMaxMessageBytes, " bytes");
    if (pending_.size() == mcp::kMaxCalls)
      obstacle = StrCat(mcp::kMaxCalls, " requests are under way; try again");
    if (pending_.contains(ToJson(message.id))) obstacle = "a request with this id is under way";
    if (!obstacle.empty()) return Refuse(message, {mcp::Fault::kRequest, obstacle});
    const PendingPtr pending = pending_[ToJson(message.id)] = std::make_shared<Pending>();
    tasks_.Spawn(Pass(std::move(message), std::string(line), pending));
  }

  void Cancel(const json::value& id) {
    const auto found = pending_.find(ToJson(id));
    if (found != pending_.end()) found->second->Cancel();
  }

  Task<> Pass(mcp::Message request, std::string line, PendingPtr pending) {
    Result<json::object> response =
        co_await Ask(mcp::HeadersFor(request), std::move(line), pending);
    pending_.erase(ToJson(request.id));
    if (pending->cancelled) co_return;
    if (!response) {
      const Result<HostPort> server = endpoint_.locate();
      const Error error =
          server ? response.error().In("the server at " + server->ToString()) : server.error();
      co_return Refuse(request, {mcp::Fault::kInternal, error.message});
    }
    // Some refusals, such as of the API key, come before the server has read the id.
    (*response)["id"] = request.id;
    term::PrintJsonLine(*response);
  }

  Async<json::object> Ask(http::Fields headers, std::string body, PendingPtr pending) {
    CO_TRY_ASSIGN(const HostPort server, endpoint_.locate());
    headers.emplace_back("Host", server.ToString());
    headers.emplace_back("Authorization", "Bearer " + endpoint_.key);
    headers.emplace_back("Accept", "application/json, text/event-stream");
    headers.emplace_back("Content-Type", "application/json");
    headers.emplace_back("Content-Length", StrCat(body.size()));
    headers.emplace_back(mcp::kTermsHeader, terms_);
    CO_TRY_ASSIGN(const std::string head, http::FormatRequestHead("POST", "/mcp", headers));
    CO_TRY_ASSIGN(pending->connection, co_await ConnectTcp(server, After(kSendTimeout)));
    if (pending->cancelled) co_return json::object();
    CO_TRY(co_await pending->connection->Write(head + body, kSendTimeout));

    http::ResponseReader reader(pending->connection.get());
    const Deadline deadline = After(kResponseTimeout);
    CO_TRY_ASSIGN(const http::Head response, co_await reader.ReadHead(deadline));
    CO_TRY_ASSIGN(const std::string text,
                  co_await reader.ReadWholeBody(kLargestResponse, deadline));
    json::object reply = ParseJsonObject(text).value_or(json::object());
    if (reply.contains("jsonrpc")) co_return reply;
    // From a replica or a proxy.
    co_return MakeError(ErrorKind::kUnavailable, "it answered ", response.status, ": ",
                        reply.contains("message") ? StringAt(reply, "message") : Quote(text));
  }

  Endpoint endpoint_;
  std::string terms_;
  std::map<std::string, PendingPtr> pending_;  // By their ids, as JSON.
  TaskGroup tasks_;
};

Async<> RunBridge(Executor executor, Endpoint endpoint, std::string terms) {
  CO_TRY_ASSIGN(Fd input, StdinAsSocket());
  SocketStream stream(executor, std::move(input));
  Bridge bridge(executor, std::move(endpoint), std::move(terms));
  const Result<> outcome = co_await bridge.Run(&stream);
  co_await bridge.CancelAll();
  co_return outcome;
}

void DeclareMcpSandbox(Syntax& syntax, SandboxArguments* sandbox) {
  sandbox->template_name = "";  // This leaves the choice to the server.
  syntax.Option("--template", "NAME", &sandbox->template_name,
                "What its sandboxes start from [code-interpreter-v1 if it is built, or base]");
  DeclareShape(syntax, &sandbox->shape);
  DeclareEnv(syntax, &sandbox->env);
  syntax.Option("-l,--label", "NAME=VALUE", &sandbox->labels, "Label them");
  syntax.Option("--idle-timeout", "TIME", &sandbox->idle_timeout,
                "Suspend each after this long unused [15m]");
  DeclareNetwork(syntax, &sandbox->network);
  syntax.Option("--secret", "[ENV=]NAME[@HOSTS]", &sandbox->secrets,
                "Let them use a secret, which they never see");
}

class McpCommand final : public Command {
  SandboxArguments& sandbox_ = Shared(DeclareMcpSandbox);
  const bool& print_header_ =
      Flag("--print-header", "Print these options as a header for clients of /mcp, and exit");

  Result<int> Run(const std::string& data_directory) override {
    TRY_ASSIGN(const std::string terms, TermsHeader(sandbox_));
    if (print_header_) {
      term::PrintLine(StrCat(mcp::kTermsHeader, ": ", terms));
      return 0;
    }
    TRY_ASSIGN(const Endpoint endpoint, FindEndpoint(data_directory, true));
    TRY(RunLoop(
        [&](Executor executor) { return RunBridge(std::move(executor), endpoint, terms); }));
    return 0;
  }
};

}  // namespace

void AddMcpCommand(Syntax& parent) {
  parent.Add<McpCommand>("mcp", "Give an agent sandboxes as tools, by MCP on stdio").footer =
      "No tool call can change these options. In an MCP client's settings:\n"
      R"(  {"mcpServers": {"space": {"command": "space", "args": ["mcp", "--net", "none"]}}})";
}

}  // namespace space::cli
