// Connections to workers, by mutual TLS under the cluster's root. A worker must prove its id, so no
// request reaches another process that has taken over its address.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "base/json.h"
#include "http/reader.h"
#include "tls/mutual.h"

namespace space::cluster {

struct Peer {
  std::string id;
  std::string address;  // "ip:port"

  auto operator<=>(const Peer&) const = default;
};

// One connection, for one request at a time.
struct Link {
  Link(Peer to, std::shared_ptr<SocketStream> below, std::shared_ptr<Stream> secure)
      : peer(std::move(to)),
        socket(std::move(below)),
        stream(std::move(secure)),
        reader(stream.get()) {}

  // True if sent data has gone unacknowledged for about ten seconds. A peer that merely does not
  // read is not lost.
  bool IsLost() const;

  Peer peer;
  std::shared_ptr<SocketStream> socket;
  std::shared_ptr<Stream> stream;
  http::ResponseReader reader;
  Deadline idle_until;
};

// Turns on TCP keepalives, so that an idle connection to a dead host fails in about ten seconds.
// Sockets inherit this from their listener.
void ProbeWhenSilent(int socket);

class Peers {
 public:
  // More idle connections than these are closed.
  static constexpr size_t kIdleForEach = 64;
  static constexpr size_t kIdleInAll = 4096;
  static constexpr size_t kOpeningAtOnce = 1;

  // `id` is this process's own: a worker's id, or "api".
  static Result<std::unique_ptr<Peers>> Make(tls::Authority root, std::string_view id);
  explicit Peers(std::unique_ptr<tls::Mutual> mutual) : tls_(std::move(mutual)) {}

  // For this process's own listener. It admits only members.
  std::shared_ptr<tls::Acceptor> MakeAcceptor() const { return tls_->MakeAcceptor(); }

  // Runs one of the worker's Calls, whose error keeps its kind. If the worker is not reached, or
  // does not answer in time, that is kUnavailable, and the call may have run.
  Async<json::object> Call(Peer worker, std::string name, json::object arguments,
                           Deadline deadline);

  // An idle connection, or else a new one. That may take a second past the deadline.
  // kCapacity means that the worker was not tried.
  Async<std::unique_ptr<Link>> Connect(Peer worker, Deadline deadline);
  // Returns a connection to the idle pool. Its request and response must be complete.
  void Keep(std::unique_ptr<Link> link);

 private:
  std::unique_ptr<Link> TakeIdle(const Peer& worker);
  Async<std::unique_ptr<Link>> Open(Peer worker, Deadline deadline);
  Async<std::pair<int, std::string>> Post(Peer worker, std::string target, std::string body,
                                          Deadline deadline);

  std::unique_ptr<tls::Mutual> tls_;
  std::map<Peer, std::vector<std::unique_ptr<Link>>> idle_;  // The latest last.
  size_t idle_count_ = 0;
  Deadline sweep_at_;
  Semaphore opening_{kOpeningAtOnce};
  // Workers whose last connection timed out of its slot. Their next ones hold no slot.
  std::shared_ptr<std::set<Peer>> slow_ = std::make_shared<std::set<Peer>>();
};

}  // namespace space::cluster
