// An event loop with a stopped clock, and peers whose every move a script makes.
#pragma once

#include <boost/asio/io_context.hpp>
#include <list>

#include "gateway/line.h"
#include "support/clock.h"

namespace space::fuzz {

// The far end of a socket pair. It reads all that comes, unless it is stalled.
class Actor {
 public:
  Actor(const Executor& executor, std::pair<Fd, Fd> sockets)
      : line(executor, std::move(sockets.first)), near_end(std::move(sockets.second)) {}

  // After `handshake`, it sends and receives until it is closed.
  Task<> Run(Async<> handshake);
  // Carries out a step, if `op` is one of these:
  //   g BYTES   sends them
  //   b BYTES   sends them over and over, to more than the buffers on the way hold
  //   e         ends its sending
  //   x         closes
  //   s         stops reading, or reads again
  void Act(char op, std::string_view bytes);

  gateway::Line line;
  Fd near_end;
  std::string sent;
  std::string received;
  bool saw_end = false;

 private:
  Task<> Receive();

  std::string unsent_;
  bool ending_ = false;
  bool closed_ = false;
  bool stalled_ = false;
  Condition changed_;
};

class Stage {
 public:
  Executor executor() { return loop_.get_executor(); }
  Actor& AddActor();

  // Carries out a step, if `op` is one of these, and then lets the tasks run:
  //   w DIGIT   moves the clock on by 60 ms, 1.1 s, 6 s, 21 s, 61 s or 61 minutes
  //   n NUMBER  runs only so many handlers after each step from here on, or with no number all
  void Act(char op, std::string_view bytes);
  // Closes the actors, and lets time pass. All tasks must end.
  void Finish();

  TaskGroup& tasks() { return tasks_; }

 private:
  void Run(size_t handlers);

  StoppedClock clock_;
  asio::io_context loop_{1};
  std::list<Actor> actors_;
  size_t pace_ = SIZE_MAX;
  TaskGroup tasks_{loop_.get_executor()};
};

Async<> NoHandshake();

}  // namespace space::fuzz
