#include "gateway/http2.h"

#include <nghttp2/nghttp2.h>

#include "gateway/common/refusal.h"

namespace space::gateway {
namespace {

constexpr uint32_t kMaxStreams = 100;
// Most streams keep HTTP/2's initial window of 64 KiB. A few long bodies get this one.
constexpr int32_t kWideWindow = kMiB;
constexpr int32_t kConnectionWindow = 16 * kWideWindow;
constexpr size_t kSendBatch = 64 * kKiB;
// A peer that makes us queue more frames than this, without reading them, is disconnected.
constexpr size_t kMaxQueuedFrames = 2000;

std::string_view TextOf(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// nghttp2 copies the fields, and puts the names in lower case.
std::vector<nghttp2_nv> ToPairs(const http::Fields& first, const http::Fields& second = {}) {
  const auto bytes = [](const std::string& text) {
    return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
  };
  std::vector<nghttp2_nv> pairs;
  for (const http::Fields* fields : {&first, &second}) {
    // Never index these: the compressed size would tell a guest how much of a secret it guessed.
    for (const auto& [name, value] : *fields) {
      const uint8_t flags = fields == &second ? NGHTTP2_NV_FLAG_NO_INDEX : NGHTTP2_NV_FLAG_NONE;
      pairs.push_back({bytes(name), bytes(value), name.size(), value.size(), flags});
    }
  }
  return pairs;
}

}  // namespace

class Http2Session::StreamLeg final : public Leg {
 public:
  StreamLeg(Http2Session* owner, int32_t id) : owner_(owner), id_(id) {
    if (id_ > 0) owner_->legs_[id_] = this;
  }
  ~StreamLeg() override {
    Abort(Because::kUnwanted);
    owner_->legs_.erase(id_);
  }

  Async<Head> ReadHead() override {
    while (!has_head_ && !failure_) co_await readable_.Wait(kNever);
    if (!has_head_) co_return *failure_;
    if (fault_) co_return *fault_;
    co_return std::exchange(head_, {});
  }

  Result<std::optional<std::string_view>> ReadBody() override {
    if (failure_ && !read_ended_) return *failure_;
    if (received_.empty() && !read_ended_) return std::nullopt;
    piece_.clear();
    piece_.swap(received_);
    passed_on_ += piece_.size();
    return piece_;
  }

  Async<> AwaitBody() override {
    if (!wide_ && !failure_ && owner_->wide_windows_ != nullptr &&
        (total_ += passed_on_) >= 128 * kKiB && (wide_ = owner_->wide_windows_->Take())) {
      nghttp2_session_set_local_window_size(session(), 0, id_, kWideWindow);
    }
    nghttp2_session_consume_stream(session(), id_, std::exchange(passed_on_, 0));
    owner_->WakeSender();
    while (received_.empty() && !read_ended_ && !failure_) co_await readable_.Wait(kNever);
    co_return Ok();
  }

  http::Fields TakeTrailers() override { return std::move(trailers_in_); }

  void WriteHead(const Head& head) override {
    if (failure_) return;
    http::Fields own = {{":status", StrCat(head.status)}};
    if (head.status == 0) {
      own = {{":method", head.method},
             {":scheme", owner_->line_->has_tls() ? "https" : "http"},
             {":authority", head.authority},
             {":path", head.target}};
    }
    if (head.length) own.emplace_back("content-length", StrCat(*head.length));
    const std::vector<nghttp2_nv> pairs = ToPairs(own, head.headers);
    const nghttp2_data_provider provider{.read_callback = Provide};
    const nghttp2_data_provider* body = head.has_body ? &provider : nullptr;
    int outcome = 0;
    if (head.status / 100 == 1) {
      outcome =
          nghttp2_submit_headers(session(), 0, id_, nullptr, pairs.data(), pairs.size(), nullptr);
    } else if (head.status != 0) {
      outcome = nghttp2_submit_response(session(), id_, pairs.data(), pairs.size(), body);
    } else {
      outcome =
          nghttp2_submit_request(session(), nullptr, pairs.data(), pairs.size(), body, nullptr);
      if (outcome > 0) owner_->legs_[id_ = outcome] = this;
    }
    write_ended_ = !head.has_body && head.status / 100 != 1;
    if (outcome < 0) Fail(nghttp2_strerror(outcome));
  }

  void WriteBody(std::string_view piece) override { unsent_ += piece; }

  void WriteEnd(const http::Fields& trailers) override {
    trailers_out_ = trailers;
    write_ended_ = true;
  }

  Async<> Flush() override {
    nghttp2_session_resume_data(session(), id_);
    owner_->WakeSender();
    const auto pending = [this] { return !unsent_.empty() || (write_ended_ && !end_sent_); };
    while (pending() && !failure_) co_await writable_.Wait(kNever);
    if (failure_ && !end_sent_) co_return *failure_;
    co_return Ok();
  }

  bool unprocessed() const override { return unprocessed_; }

  void Abort(Because because) override {
    if (!failure_ && id_ > 0) {
      // A server that has answered in full may tell the client to stop sending.
      const bool answered = end_sent_ && owner_->on_request_;
      nghttp2_submit_rst_stream(session(), 0, id_,
                                answered                           ? NGHTTP2_NO_ERROR
                                : because == Because::kUnprocessed ? NGHTTP2_REFUSED_STREAM
                                : because == Because::kBroken      ? NGHTTP2_INTERNAL_ERROR
                                                                   : NGHTTP2_CANCEL);
      owner_->WakeSender();
    }
    Fail("the stream was cancelled");
  }

  // ---- From the session ----

  void OnHeader(std::string_view name, std::string_view value) {
    head_bytes_ += name.size() + value.size();
    http::Fields& fields = has_head_ ? trailers_in_ : head_.headers;
    if (head_bytes_ > kMaxHeadBytes || fields.size() >= kMaxHeaders) {
      fault_ = Denied("malformed", "the headers are too large", ErrorKind::kTooLarge);
    } else if (name == ":method") {
      head_.method = value;
    } else if (name == ":path") {
      head_.target = value;
    } else if (name == ":status") {
      head_.status = ParseInt<int>(value).value_or(0);
    } else if (name == ":authority" || name == "host") {
      if (!head_.authority.empty() && !EqualsIgnoringCase(head_.authority, value))
        fault_ = Denied("host-mismatch", "its Host and :authority differ");
      head_.authority = value;
    } else if (name == "content-length") {
      head_.length = ParseInt<uint64_t>(value);
    } else if (name == "cookie") {
      cookies_ += StrCat(cookies_.empty() ? "" : "; ", value);  // HTTP/1.1 takes only one.
    } else if (!name.starts_with(':')) {
      fields.emplace_back(name, value);
    }
  }

  void OnFrame(const nghttp2_frame& frame) {
    read_ended_ |= (frame.hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    if (frame.hd.type == NGHTTP2_HEADERS && !has_head_) {
      if (!cookies_.empty()) head_.headers.emplace_back("cookie", std::exchange(cookies_, {}));
      head_.has_body = !read_ended_;
      has_head_ = head_.status / 100 != 1;
      if (!has_head_) head_ = {};
      head_bytes_ = 0;
    }
    readable_.NotifyAll();
  }

  void OnData(std::string_view data) { received_ += data; }

  void OnEndSent() {
    end_sent_ = true;
    writable_.NotifyAll();
  }

  void OnClosed(std::string_view why, bool unprocessed = false) {
    unprocessed_ |= unprocessed;
    const bool cut_short = !failure_ && !end_sent_;
    Fail(why);
    if (cut_short && on_cancel) on_cancel();
  }

 private:
  nghttp2_session* session() const { return owner_->session_; }

  void Fail(std::string_view why) {
    if (!failure_) failure_ = MakeError(ErrorKind::kUnavailable, "HTTP/2: ", why);
    readable_.NotifyAll();
    writable_.NotifyAll();
  }

  static ssize_t Provide(nghttp2_session* session, int32_t id, uint8_t* out, size_t room,
                         uint32_t* flags, nghttp2_data_source* /*source*/, void* owner) {
    StreamLeg* leg = static_cast<Http2Session*>(owner)->Find(id);
    if (leg == nullptr || leg->failure_) return NGHTTP2_ERR_DEFERRED;  // Its reset is queued.
    const size_t count = leg->unsent_.copy(reinterpret_cast<char*>(out), room, leg->provided_);
    leg->provided_ += count;
    if (leg->provided_ < leg->unsent_.size()) return static_cast<ssize_t>(count);
    leg->unsent_.clear();
    leg->provided_ = 0;
    leg->writable_.NotifyAll();
    if (!leg->write_ended_) return count > 0 ? static_cast<ssize_t>(count) : NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (const std::vector<nghttp2_nv> pairs = ToPairs({}, leg->trailers_out_);
        !pairs.empty() && nghttp2_submit_trailer(session, id, pairs.data(), pairs.size()) == 0) {
      *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    }
    return static_cast<ssize_t>(count);
  }

  Http2Session* owner_;
  int32_t id_;                    // 0 until a request has been written.
  std::optional<Error> failure_;  // The stream is closed.
  bool unprocessed_ = false;

  Head head_;
  size_t head_bytes_ = 0;
  std::string cookies_;
  std::optional<Error> fault_;  // Of the head.
  bool has_head_ = false;
  std::string received_;
  std::string piece_;
  size_t passed_on_ = 0;
  uint64_t total_ = 0;
  Quota::Place wide_;
  http::Fields trailers_in_;
  bool read_ended_ = false;
  Condition readable_;

  std::string unsent_;
  size_t provided_ = 0;
  http::Fields trailers_out_;
  bool write_ended_ = false;
  bool end_sent_ = false;
  Condition writable_;
};

struct Http2Callbacks {
  static Http2Session& Of(void* owner) { return *static_cast<Http2Session*>(owner); }

  static int BeginHeaders(nghttp2_session* session, const nghttp2_frame* frame, void* owner) {
    Http2Session& self = Of(owner);
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
    self.arriving_.reset();
    // A stream that the guest has reset still counts until its handler has finished.
    if (self.legs_.size() >= 2 * kMaxStreams)
      return nghttp2_submit_rst_stream(session, 0, frame->hd.stream_id, NGHTTP2_REFUSED_STREAM);
    self.arriving_ = std::make_unique<Http2Session::StreamLeg>(&self, frame->hd.stream_id);
    return 0;
  }

  static int Header(nghttp2_session* /*session*/, const nghttp2_frame* frame, const uint8_t* name,
                    size_t name_size, const uint8_t* value, size_t value_size, uint8_t /*flags*/,
                    void* owner) {
    if (auto* leg = Of(owner).Find(frame->hd.stream_id))
      leg->OnHeader(TextOf(name, name_size), Trim(TextOf(value, value_size)));
    return 0;
  }

  static int Frame(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* owner) {
    Http2Session& self = Of(owner);
    auto* leg = self.Find(frame->hd.stream_id);
    if (leg == nullptr || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
      return 0;
    leg->OnFrame(*frame);
    if (leg == self.arriving_.get()) self.on_request_(std::move(self.arriving_));
    return 0;
  }

  static int Data(nghttp2_session* session, uint8_t /*flags*/, int32_t id, const uint8_t* data,
                  size_t size, void* owner) {
    if (auto* leg = Of(owner).Find(id)) leg->OnData(TextOf(data, size));
    // Reopen the connection's window at once, so that a stalled stream blocks no other.
    return nghttp2_session_consume_connection(session, size);
  }

  static int Sent(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* owner) {
    auto* leg = Of(owner).Find(frame->hd.stream_id);
    const bool is_message = frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA;
    if (leg != nullptr && is_message && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0)
      leg->OnEndSent();
    return 0;
  }

  static int NotSent(nghttp2_session* /*session*/, const nghttp2_frame* frame, int error,
                     void* owner) {
    auto* leg = Of(owner).Find(frame->hd.stream_id);
    if (leg == nullptr || frame->hd.type != NGHTTP2_HEADERS) return 0;
    // After a GOAWAY, no new stream may start.
    if (error == NGHTTP2_ERR_START_STREAM_NOT_ALLOWED)
      leg->OnClosed("the connection is closing", true);
    leg->Abort(Leg::Because::kBroken);
    return 0;
  }

  static int Closed(nghttp2_session* /*session*/, int32_t id, uint32_t code, void* owner) {
    if (auto* leg = Of(owner).Find(id))
      leg->OnClosed(StrCat("the stream was reset with ", nghttp2_http2_strerror(code)),
                    code == NGHTTP2_REFUSED_STREAM);
    return 0;
  }
};

Http2Session::Http2Session(Line* line, OnRequest on_request, Quota* wide_windows)
    : line_(line), on_request_(std::move(on_request)), wide_windows_(wide_windows) {
  nghttp2_session_callbacks* callbacks = nullptr;
  nghttp2_option* options = nullptr;
  // As with `new`, a lack of memory ends the process.
  if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0)
    std::abort();
  nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, Http2Callbacks::BeginHeaders);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, Http2Callbacks::Header);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, Http2Callbacks::Frame);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, Http2Callbacks::Data);
  nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, Http2Callbacks::Sent);
  nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, Http2Callbacks::NotSent);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, Http2Callbacks::Closed);
  nghttp2_option_set_no_auto_window_update(options, 1);
  nghttp2_option_set_no_closed_streams(options, 1);
  // Real clients and sites send values with spaces around them, which are trimmed as in HTTP/1.
  nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, 1);
  nghttp2_option_set_max_send_header_block_length(options, 8 * kMaxHeadBytes);
  const auto make = on_request_ ? nghttp2_session_server_new2 : nghttp2_session_client_new2;
  if (make(&session_, callbacks, this, options) != 0) std::abort();
  nghttp2_option_del(options);
  nghttp2_session_callbacks_del(callbacks);

  const std::array<nghttp2_settings_entry, 2> settings = {
      {{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, kMaxStreams}, {NGHTTP2_SETTINGS_ENABLE_PUSH, 0}}};
  nghttp2_submit_settings(session_, 0, settings.data(), on_request_ ? 1 : 2);
  nghttp2_session_set_local_window_size(session_, 0, 0, kConnectionWindow);
}

Http2Session::~Http2Session() {
  arriving_.reset();
  nghttp2_session_del(session_);
}

Http2Session::StreamLeg* Http2Session::Find(int32_t id) const {
  const auto found = legs_.find(id);
  return found == legs_.end() ? nullptr : found->second;
}

bool Http2Session::CanOpen() const {
  return !ended_ && nghttp2_session_check_request_allowed(session_) != 0;
}

std::unique_ptr<Leg> Http2Session::Open() { return std::make_unique<StreamLeg>(this, 0); }

Task<> Http2Session::SendAll() {
  std::string batch;
  for (bool sending = true; sending;) {
    batch.clear();
    while (sending && batch.size() < kSendBatch) {
      const uint8_t* bytes = nullptr;
      const ssize_t size = nghttp2_session_mem_send(session_, &bytes);
      sending = size >= 0;
      if (size <= 0) break;
      batch += TextOf(bytes, size);
    }
    if (!batch.empty()) {
      sending = co_await line_->Write(batch) && sending;
    } else if (ended_ || (nghttp2_session_want_read(session_) == 0 &&
                          nghttp2_session_want_write(session_) == 0)) {
      break;
    } else if (sending) {
      co_await sendable_.Wait(kNever);
    }
  }
  line_->Close();
}

Task<> Http2Session::Run() {
  TaskGroup sender(co_await asio::this_coro::executor);
  sender.Spawn(SendAll());
  for (Input& input = line_->input();;) {
    const std::string_view bytes = input.view();
    input.Consume(bytes.size());
    if (nghttp2_session_mem_recv(session_, reinterpret_cast<const uint8_t*>(bytes.data()),
                                 bytes.size()) < 0 ||
        nghttp2_session_get_outbound_queue_size(session_) > kMaxQueuedFrames) {
      break;
    }
    WakeSender();
    if (input.ended() || !co_await input.Fill(kNever)) break;
  }
  ended_ = true;
  line_->Close();
  for (const auto& [id, leg] : legs_) leg->OnClosed("the connection closed");
  WakeSender();
  co_await sender.Join();
}

}  // namespace space::gateway
