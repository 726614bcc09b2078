#include "fuzz/stage.h"

#include <sys/socket.h>

#include "base/units.h"
#include "fuzz/targets.h"

namespace space::fuzz {

Async<> NoHandshake() { co_return Ok(); }

Task<> Actor::Run(Async<> handshake) {
  if (!co_await std::move(handshake)) co_return line.Close();
  TaskGroup receiving(co_await asio::this_coro::executor);
  receiving.Spawn(Receive());
  while (!closed_) {
    if (const std::string bytes = std::exchange(unsent_, {}); !bytes.empty()) {
      if (!co_await line.Write(bytes)) break;
    } else if (ending_) {
      co_await line.Finish();
      break;
    } else {
      co_await changed_.Wait(kNever);
    }
  }
  co_await receiving.Join();
}

Task<> Actor::Receive() {
  for (Input& input = line.input(); !input.ended();) {
    while (stalled_ && !closed_) co_await changed_.Wait(kNever);
    if (!co_await input.Fill(kNever)) break;
    received += input.view();
    input.Consume(input.view().size());
  }
  saw_end = !closed_;
}

void Actor::Act(char op, std::string_view bytes) {
  std::string more(op == 'g' || op == 'b' ? bytes : "");
  while (op == 'b' && !more.empty() && more.size() < 70 * kKiB && sent.size() < 200 * kKiB)
    more += more;
  sent += more;
  unsent_ += more;
  ending_ |= op == 'e';
  stalled_ ^= op == 's';
  closed_ |= op == 'x';
  if (closed_) line.Close();
  changed_.NotifyAll();
}

Actor& Stage::AddActor() {
  std::pair<Fd, Fd> sockets = MakeSocketPair(SOCK_STREAM).value();
  // So that writes have to wait.
  constexpr int kBufferBytes = 8 * kKiB;
  setsockopt(sockets.second.get(), SOL_SOCKET, SO_SNDBUF, &kBufferBytes, sizeof(kBufferBytes));
  return actors_.emplace_back(executor(), std::move(sockets));
}

void Stage::Run(size_t handlers) {
  constexpr size_t kEndless = 5'000'000;
  loop_.restart();
  for (size_t count = 0; count < handlers && loop_.poll_one() > 0; ++count)
    Require(count < kEndless, "tasks come to wait");
}

void Stage::Act(char op, std::string_view bytes) {
  constexpr std::array<Duration, 6> kDelays = {60ms, 1100ms, 6s, 21s, 61s, 61min};
  if (op == 'w')
    clock_.Advance(executor(), kDelays[bytes.empty() ? 0 : (bytes[0] & 15) % kDelays.size()]);
  if (op == 'n') pace_ = ParseInt<size_t>(bytes).value_or(SIZE_MAX);
  Run(pace_);
}

void Stage::Finish() {
  // An actor may be added meanwhile. Few timeouts follow one another, and none is over a minute.
  for (int round = 0; round < 8 && tasks_.size() > 0; ++round) {
    for (Actor& actor : actors_) actor.Act('x', "");
    Run(SIZE_MAX);
    clock_.Advance(executor(), 61s);
    Run(SIZE_MAX);
  }
  Require(tasks_.size() == 0, "every task ends once its peers have gone");
}

}  // namespace space::fuzz
