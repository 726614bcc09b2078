// Buffers the decisions that the server has not yet stored. Traffic never waits for the log, and
// every decision is counted: when the buffer is nearly full, entries lose their detail instead.
#pragma once

#include <deque>
#include <list>
#include <map>

#include "gateway/common/protocol.h"
#include "io/task.h"

namespace space::gateway {

class Log {
 public:
  // One connection or request. It is recorded when it ends, and also earlier if it lasts long.
  class Flow {
   public:
    Flow(Log* log, policy::Decision first);
    Flow(const Flow&) = delete;
    Flow& operator=(const Flow&) = delete;
    ~Flow();

    void Allow(std::string rule);
    // Records a denial if `error` names a rule, and otherwise a failure. See refusal.h.
    void Fail(const Error& error);
    // Records nothing. Use it when the traffic turns out to be another protocol, with its own Flow.
    void Forget() { decision.rule.clear(); }

    policy::Decision decision;
    policy::Tally tally{.count = 1};

   private:
    friend class Log;
    void Record();

    Log* log_;
    Timestamp began_ = Now();
    std::list<Flow*>::iterator place_;
  };

  explicit Log(Condition* news) : news_(news) {}

  void Record(policy::Decision decision, policy::Tally tally, Timestamp time = Now());
  bool HasNews() const;
  LogBatch Take(const TakeLog& request);

  uint64_t bytes_forwarded() const;
  uint64_t tcp_denied() const { return tcp_denied_; }

 private:
  struct Pending {
    Timestamp time;
    policy::Tally tally;
  };

  Condition* news_;
  std::list<Flow*> open_;
  std::map<policy::Decision, Pending> pending_;
  std::deque<policy::LogEntry> unstored_;
  int64_t last_id_ = 0;
  uint64_t bytes_recorded_ = 0;
  uint64_t tcp_denied_ = 0;
};

}  // namespace space::gateway
