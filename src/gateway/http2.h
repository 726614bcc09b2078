// HTTP/2, by nghttp2. A stream's window reopens only as its data is passed on.
#pragma once

#include <map>
#include <memory>

#include "gateway/common/leg.h"
#include "gateway/line.h"
#include "gateway/quota.h"

struct nghttp2_session;

namespace space::gateway {

// A session must outlive its legs.
class Http2Session {
 public:
  // Called for each request from the guest, once its head has arrived.
  using OnRequest = std::function<void(std::unique_ptr<Leg>)>;

  // Without `on_request`, the session is a client of an upstream. A long body from the peer gets
  // a larger flow-control window if `wide_windows` has a free slot.
  Http2Session(Line* line, OnRequest on_request, Quota* wide_windows = nullptr);
  Http2Session(const Http2Session&) = delete;
  Http2Session& operator=(const Http2Session&) = delete;
  ~Http2Session();

  // Returns once the connection has ended, and with it every stream.
  Task<> Run();

  bool CanOpen() const;
  std::unique_ptr<Leg> Open();

 private:
  class StreamLeg;
  friend struct Http2Callbacks;

  StreamLeg* Find(int32_t id) const;
  Task<> SendAll();
  void WakeSender() { sendable_.NotifyAll(); }

  Line* line_;
  OnRequest on_request_;
  Quota* wide_windows_;
  nghttp2_session* session_ = nullptr;
  std::map<int32_t, StreamLeg*> legs_;
  std::unique_ptr<StreamLeg> arriving_;  // A request whose head is still being read.
  Condition sendable_;
  bool ended_ = false;
};

}  // namespace space::gateway
