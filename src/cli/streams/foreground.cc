#include "cli/streams/foreground.h"

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/crypto.h"
#include "cli/streams/playback.h"
#include "cli/streams/question_prompt.h"
#include "io/thread_pool.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

constexpr size_t kInputChunk = 64 * kKiB;
// Fewer than the server queues, so that a signal is never stuck behind input.
constexpr int64_t kUnacknowledgedInputs = 8;

json::object TerminalSize() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0) ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
  return {{"cols", size.ws_col > 0 ? size.ws_col : 80},
          {"rows", size.ws_row > 0 ? size.ws_row : 24}};
}

// While it lives, keys reach the sandbox's terminal untouched, Ctrl-C among them.
class RawMode {
 public:
  RawMode() : active_(tcgetattr(STDIN_FILENO, &saved_) == 0) {
    termios raw = saved_;
    cfmakeraw(&raw);
    if (active_) tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
  }
  RawMode(const RawMode&) = delete;
  RawMode& operator=(const RawMode&) = delete;
  ~RawMode() {
    if (active_) tcsetattr(STDIN_FILENO, TCSADRAIN, &saved_);
  }

 private:
  termios saved_{};
  bool active_;
};

QuestionPrompt::Mode PromptMode(bool terminal) {
  using enum QuestionPrompt::Mode;
  // Output that goes through a pipe could reach the screen while the prompt is open.
  if (isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0 || isatty(STDERR_FILENO) == 0)
    return kNotices;
  return terminal ? kKeys : kLines;
}

// Most sandboxes do not ask, so its end is no news.
Task<> WatchQuietly(std::shared_ptr<QuestionPrompt> prompt) {
  std::ignore = co_await QuestionPrompt::Watch(std::move(prompt));
}

class Foreground {
 public:
  Foreground(const Executor& executor, ApiClient* client, json::object session,
             std::shared_ptr<http::WebSocket> socket, Fd input, Fd signals, bool terminal,
             std::shared_ptr<QuestionPrompt> prompt)
      : client_(client),
        session_(std::move(session)),
        socket_(std::move(socket)),
        input_(executor, std::move(input)),
        signals_(executor, std::move(signals)),
        terminal_(terminal),
        prompt_(std::move(prompt)),
        helpers_(executor),
        watcher_(executor) {}

  Async<> Run(Playback* playback) {
    if (terminal_) raw_.emplace();
    helpers_.Spawn(SendInput());
    helpers_.Spawn(SendSignals());
    watcher_.Spawn(WatchQuietly(prompt_));
    const Result<> outcome = co_await Receive(playback);
    prompt_->Stop();
    if (!playback->exit_code() || playback->exit_code() == 128 + SIGPIPE) co_await Signal(SIGPIPE);
    input_refused_ = true;
    acknowledged_.NotifyAll();
    input_.Close();
    signals_.Close();
    co_await socket_->Close();
    finished_.NotifyAll();
    co_await helpers_.Join();
    co_return outcome;
  }

 private:
  Task<> Send(json::object frame) {
    while (reconnecting_) co_await acknowledged_.Wait(kNever);
    const std::string type = StringAt(frame, "type");
    if (type == "input") last_sent_ = IntAt(frame, "seq");
    if (type == "close_stdin") unconfirmed_close_ = IntAt(frame, "seq");
    const std::shared_ptr<http::WebSocket> socket = socket_;
    std::ignore = co_await socket->Write(ToJson(std::move(frame)));
  }
  Task<> CloseInput(int64_t sequence) { return Send({{"type", "close_stdin"}, {"seq", sequence}}); }
  Task<> Signal(int signal) { return Send({{"type", "signal"}, {"signal", signal}}); }

  Async<> Reconnect() {
    reconnecting_ = true;
    auto socket = co_await client_->Reattach(session_, last_event_);
    reconnecting_ = false;
    acknowledged_.NotifyAll();
    if (!socket) co_return socket.error();
    socket_ = std::move(*socket);
    // Unacknowledged input may have been lost. A person at a terminal can see that; a pipe cannot.
    if (last_sent_ > last_acknowledged_ && !input_refused_ && !terminal_) {
      co_return MakeError(ErrorKind::kUnavailable, "some of its input may not have arrived");
    }
    last_acknowledged_ = last_sent_;
    if (unconfirmed_close_ > 0) helpers_.Spawn(CloseInput(unconfirmed_close_));
    co_return Ok();
  }

  Async<> Receive(Playback* playback) {
    while (!playback->closed()) {
      const Result<std::string> message = co_await socket_->Read(kNever);
      if (!message) {
        if (playback->exit_code()) break;
        const Result<> resumed = co_await Reconnect();
        if (!resumed) co_return resumed.error().In("lost the stream of the running command");
        continue;
      }
      CO_TRY_ASSIGN(const json::object frame, ParseJsonObject(*message));
      const std::string type = StringAt(frame, "type");
      if (type == "input_accepted") last_acknowledged_ = IntAt(frame, "seq");
      if (type == "control_accepted" && IntAt(frame, "seq") == unconfirmed_close_)
        unconfirmed_close_ = 0;
      last_event_ = EventIdOf(frame, last_event_);
      if (type == "error") input_refused_ = true;
      acknowledged_.NotifyAll();
      const Semaphore::Permit screen = co_await prompt_->AwaitScreen();
      // On a thread, so that signals still pass while stdout is blocked.
      CO_TRY(co_await writer_.Run([&] { return playback->Play(frame); }));
    }
    co_return Ok();
  }

  Task<> SendInput() {
    std::string buffer(kInputChunk, '\0');
    for (int64_t sequence = 0; !input_refused_ || prompt_->listens();) {
      const Result<size_t> count = co_await input_.ReadSome(buffer, kNever);
      if (!count) co_return;
      if (*count > 0 && prompt_->listens() && co_await prompt_->Take(buffer.substr(0, *count)))
        continue;
      if (*count == 0) prompt_->LoseInput();
      if (input_refused_) continue;
      ++sequence;
      if (*count == 0) co_return co_await CloseInput(sequence);
      co_await Send({{"type", "input"},
                     {"seq", sequence},
                     {"data_base64", ToBase64(std::string_view(buffer.data(), *count))}});
      while (!input_refused_ && sequence - last_acknowledged_ >= kUnacknowledgedInputs)
        co_await acknowledged_.Wait(kNever);
    }
  }

  // The sandbox is not trusted to end when it is told to.
  Task<> GiveUp(int signal, Duration timeout) {
    if (co_await finished_.Wait(After(timeout))) co_return;
    raw_.reset();
    _exit(128 + signal);
  }

  Task<> SendSignals() {
    constexpr int kInterruptsBeforeKill = 3;
    for (int interrupts = 0;;) {
      const int signal = (co_await term::NextSignal(&signals_)).value_or(0);
      if (signal == 0) co_return;
      if (signal != SIGWINCH) {
        prompt_->Close();
        const bool insisting = ++interrupts >= kInterruptsBeforeKill;
        if (insisting || signal == SIGTERM || signal == SIGHUP)
          helpers_.Spawn(GiveUp(signal, insisting ? 2s : 10s));
        helpers_.Spawn(Signal(insisting ? SIGKILL : signal));
      } else if (terminal_) {
        json::object resize = TerminalSize();
        resize["type"] = "resize";
        co_await Send(std::move(resize));
      }
    }
  }

  ApiClient* client_;
  json::object session_;
  std::shared_ptr<http::WebSocket> socket_;
  SocketStream input_;
  AsyncFd signals_;
  bool terminal_;
  std::shared_ptr<QuestionPrompt> prompt_;
  bool reconnecting_ = false;
  int64_t last_event_ = 0;
  int64_t last_sent_ = 0;
  int64_t last_acknowledged_ = 0;
  int64_t unconfirmed_close_ = 0;
  bool input_refused_ = false;
  std::optional<RawMode> raw_;
  Condition acknowledged_;
  Condition finished_;
  ThreadPool writer_{1};
  TaskGroup helpers_;
  TaskGroup watcher_;  // Never joined: its task owns all that it uses, and may be in a slow call.
};

}  // namespace

Result<Fd> StdinAsSocket() {
  TRY_ASSIGN(auto ends, MakeSocketPair(SOCK_STREAM));
  std::thread([sink = std::move(ends.second)] {
    // In a background job, reading the terminal then fails instead of stopping the program.
    std::ignore = term::CatchSignals({SIGTTIN});
    std::string buffer(kInputChunk, '\0');
    for (ssize_t count = 0; (count = read(STDIN_FILENO, buffer.data(), buffer.size())) > 0;) {
      if (!WriteAll(sink.get(), std::string_view(buffer.data(), count))) return;
    }
  }).detach();
  return std::move(ends.first);
}

Async<int> RunInForeground(ApiClient* client, std::string sandbox, json::object command,
                           bool terminal) {
  if (terminal) {
    command["pty"] = TerminalSize();
    if (const std::string type = term::GetEnv("TERM"); !type.empty())
      command["env"].as_object().emplace("TERM", type);
  }
  // Caught before the command starts, so that no signal ends this program and leaves it running.
  CO_TRY_ASSIGN(Fd signals, term::CatchSignals({SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH}));
  CO_TRY_ASSIGN(json::object session,
                co_await client->Call("POST", sandbox + "/commands", std::move(command)));
  CO_TRY_ASSIGN(auto socket, co_await client->Attach(session));
  Playback playback;
  {
    CO_TRY_ASSIGN(Fd input, StdinAsSocket());
    Foreground foreground(co_await asio::this_coro::executor, client, std::move(session),
                          std::move(socket), std::move(input), std::move(signals), terminal,
                          std::make_shared<QuestionPrompt>(*client, sandbox, PromptMode(terminal)));
    CO_TRY(co_await foreground.Run(&playback));
  }
  // While it cleans up, this program can be interrupted like any other.
  term::ReleaseSignals();
  playback.Explain();
  if (const std::optional<int> code = playback.exit_code()) co_return *code;
  co_return MakeError(ErrorKind::kUnavailable, "the stream ended before the command did");
}

}  // namespace space::cli
