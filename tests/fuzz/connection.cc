// Whole connections through a gateway. The script plays the guest, the upstreams, the dialer and
// the server, over socket pairs.
//
//   o HOST:PORT   the guest connects, to an address or to a name's stand-in
//   t HOST:PORT   the same, and starts TLS. After a space comes what it offers by ALPN
//   c             the connection is cut, as when it is forgotten
//   p DIGIT       new settings, from settings.h
//   k BYTES       the secret is supplied, or with BYTES cannot be
//   d DIGIT       the dialer: 0 connects, 1 keeps silent, 2 refuses, 3 fails, 4 is replaced
//   a             upstreams stop choosing HTTP/2, or start again
//   r BYTES       the reply that the dialer gives to lookups of records
//   y, z          a person allows the oldest question once, or refuses it
//   l             the log is taken
//   0 to 3        which upstream acts: the latest, or one so many before it
//
// The guest acts by the steps of Actor and these, and an upstream by the same in capitals:
//
//   f TFS BYTES   an HTTP/2 frame, with a character each for its type, flags and stream
//   h FS LINES    a HEADERS frame, of "name value" lines between bars
//
// A digit there stands for its number. Stage's steps apply too.
#include "gateway/connection.h"

#include <sys/socket.h>

#include "base/files.h"
#include "fuzz/settings.h"
#include "fuzz/stage.h"
#include "fuzz/targets.h"
#include "tls/trust.h"

namespace space::fuzz {
namespace {

constexpr size_t kMostGuests = 3;
constexpr size_t kMostUpstreams = 12;

// One authority signs for both sides. It is kept between inputs, because keys are slow to make.
struct Pki {
  Pki() {
    const tls::Authority root = tls::Authority::MakeRoot("fuzz").value();
    const std::string index = tls::IndexRoots(root.CertificatePem()).value();
    gateways = gateway::Certificates(root.ToPem(), MakeSealedFile("roots", index).value());
    guest = gateways.ForUpstream().value();
    const tls::Key key = tls::MakeKey().value();
    upstream = {root.Certify("*.site.test", key).value(), key, root.certificate()};
  }

  gateway::Certificates gateways;
  tls::Identity upstream;
  tls::Context with_alpn = tls::MakeServerContext().value();
  tls::Context plain = tls::MakeContext().value();
  tls::Context guest;
};

char Number(char c) { return c >= '0' && c <= '9' ? static_cast<char>(c - '0') : c; }

std::string Http2Frame(std::string_view bytes) {
  if (bytes.size() < 3) return "";
  const size_t size = bytes.size() - 3;
  return StrCat('\0', static_cast<char>(size >> 8), static_cast<char>(size), Number(bytes[0]),
                Number(bytes[1]), std::string(3, '\0'), Number(bytes[2]), bytes.substr(3));
}

std::string HeadersFrame(std::string_view bytes) {
  if (bytes.size() < 2) return "";
  std::string frame = StrCat('1', bytes.substr(0, 2));
  for (const std::string_view line : Split(bytes.substr(2), '|')) {
    const std::string_view name = line.substr(0, line.find(' '));
    frame += '\0';
    for (const auto text : {name, line.substr(std::min(name.size() + 1, line.size()))})
      frame += StrCat(static_cast<char>(std::min<size_t>(text.size(), 126)), text.substr(0, 126));
  }
  return Http2Frame(frame);
}

class Play {
 public:
  explicit Play(Pki* pki) : pki_(pki) {
    std::swap(gateway_.certificates, pki_->gateways);
    gateway_.Configure(SettingsFor("0"));
    LinkDialer();
  }
  ~Play() { std::swap(gateway_.certificates, pki_->gateways); }

  void Act(char op, const std::string& bytes) {
    if (op == 'o' || op == 't') Connect(bytes, op == 't');
    if (op == 'c' && !clients_.empty()) clients_.back().Cut();
    if (op == 'p') Configure(bytes);
    if (op == 'k') gateway_.keyring.Supply({"TOKEN", 1, bytes.empty() ? kSecret : "", bytes, 5000});
    if (op == 'd') SetDialer(bytes.empty() ? 0 : (bytes[0] & 15) % 5);
    if (op == 'l') TakeLog();
    if (op == 'r') records_ = bytes.substr(0, 16 * kKiB);
    if (op == 'y' || op == 'z') AnswerQuestion(op == 'y');
    upstreams_speak_http2_ ^= op == 'a';
    if (op >= '0' && op <= '3') chosen_ = op - '0';
    if (op >= 'a' && op <= 'z' && !guests_.empty()) Direct(guests_.back(), op, bytes);
    if (op >= 'A' && op <= 'Z' && chosen_ < upstreams_.size())
      Direct(upstreams_.rbegin()[chosen_].actor, static_cast<char>(op | 0x20), bytes);
    stage_.Act(op, bytes);
  }

  std::string Finish() {
    std::string report;
    for (const Actor* guest : guests_)
      report += StrCat("guest got: ", guest->received, guest->saw_end ? "(end)\n" : "\n");
    for (const auto& [actor, name] : upstreams_)
      report += StrCat(name, " got: ", actor->received, actor->saw_end ? "(end)\n" : "\n");
    for (gateway::Client& client : clients_) client.Cut();
    SetDialer(3);
    dialer_->Close();
    stage_.Finish();
    TakeLog();
    TakeLog();
    CheckSecret();
    return report + log_;
  }

 private:
  struct Upstream {
    Actor* actor;
    std::string name;
  };

  static void Direct(Actor* actor, char op, const std::string& bytes) {
    if (op == 'f') return actor->Act('g', Http2Frame(bytes));
    if (op == 'h') return actor->Act('g', HeadersFrame(bytes));
    actor->Act(op, bytes);
  }

  void Connect(std::string_view text, bool tls) {
    if (guests_.size() == kMostGuests) return;
    const std::vector<std::string_view> words = Split(text, ' ');
    const std::vector<std::string_view> parts = Split(words.front(), ':');
    const std::string host(parts.front());
    const policy::Endpoint to{policy::Address::Parse(host).value_or(gateway::StandIns().For(host)),
                              ParseInt<uint16_t>(parts.back()).value_or(tls ? 443 : 80)};
    LookUp(host);
    Actor* guest = guests_.emplace_back(&stage_.AddActor());
    guest_has_tls_ = tls;
    stage_.tasks().Spawn(
        guest->Run(tls ? guest->line.StartTls().Connect(pki_->guest, host,
                                                        {words.begin() + 1, words.end()}, kNever)
                       : NoHandshake()));
    stage_.tasks().Spawn(
        Serve(clients_.emplace(clients_.end(), &gateway_, std::move(guest->near_end), to)));
  }

  void LookUp(std::string_view host) {
    std::string query("\0\1\0\0\0\1\0\0\0\0\0\0", 12);
    for (const std::string_view label : Split(host, '.'))
      query += StrCat(static_cast<char>(label.size()), label);
    stage_.tasks().Spawn(Query(query.append("\0\0\1\0\1", 5)));
  }

  Task<> Query(std::string query) {
    co_await gateway_.names.Answer(std::move(query), gateway::kLargestDnsDatagram);
  }

  void AnswerQuestion(bool allow_once) {
    const std::vector<gateway::Question> open = gateway_.questions.List().questions;
    Require(open.size() <= gateway::kMaxQuestions, "questions are bounded");
    if (open.empty()) return;
    Require(open.front().attempt.name != kDeniedHost, "a denied name is never asked about");
    Require(gateway_.questions.Answer({open.front().serial, allow_once}).has_value(),
            "a listed question can be answered");
  }

  Task<> Serve(std::list<gateway::Client>::iterator client) {
    co_await gateway::ServeConnection(&*client);
    clients_.erase(client);
  }

  void Configure(std::string_view choice) {
    gateway_.Configure(SettingsFor(choice));
    if (gateway_.policy().AllowsAnything()) return;
    // One that has had no bytes may still be on its way from the dialer.
    for (const auto& [actor, name] : upstreams_) {
      Require(actor->received.empty() || actor->line.PeerHasClosed(),
              "a change of policy is enforced when it returns");
    }
  }

  void SetDialer(int mode) {
    dialer_mode_ = mode % 4;
    if (mode == 4) LinkDialer();
    dialer_changed_.NotifyAll();
  }

  void LinkDialer() {
    auto [ours, theirs] = MakeSocketPair(SOCK_SEQPACKET).value();
    if (dialer_) dialer_->Close();
    dialer_ = std::make_shared<Link>(stage_.executor(), std::move(ours));
    stage_.tasks().Spawn(AnswerDials(dialer_));
    gateway_.LinkToDialer(std::move(theirs));
  }

  Task<> AnswerDials(std::shared_ptr<Link> link) {
    while (const Result<Link::Message> message = co_await link->Receive()) {
      if (message->frame.type == dialer::LookUp::kOp) {
        const auto lookup = wire::Decode<dialer::LookUp>(message->frame.payload).value();
        Require(policy::SubjectOf(lookup.name, lookup.type) != kDeniedHost,
                "a denied name's records are never looked up");
        std::ignore = co_await link->Reply<dialer::Records>(message->frame.call,
                                                            dialer::Records{"", records_});
        continue;
      }
      if (message->frame.type == dialer::CheckPublic::kOp) {
        std::ignore = co_await link->Reply<dialer::Dialled>(message->frame.call, dialer::Dialled());
        continue;
      }
      const dialer::Dial dial = wire::Decode<dialer::Dial>(message->frame.payload).value();
      Require(dial.name != kDeniedHost, "a denied name never leaves the gateway");
      while (dialer_mode_ == 1) co_await dialer_changed_.Wait(kNever);
      Result<dialer::Dialled> reply = dialer::Dialled{"", policy::Address::Parse("192.0.2.1")};
      Fd socket;
      std::vector<int> fds;
      if (dialer_mode_ == 2) {
        reply->refused_by = "private";
      } else if (dialer_mode_ == 3 || upstreams_.size() == kMostUpstreams) {
        reply = MakeError(ErrorKind::kUnavailable, "connection refused");
      } else {
        socket = AddUpstream(dial.name.empty() ? dial.address.ToString() : dial.name);
        fds = {socket.get()};
      }
      std::ignore = co_await link->Reply(message->frame.call, reply, fds);
    }
  }

  Fd AddUpstream(std::string name) {
    Actor* actor = upstreams_.emplace_back(&stage_.AddActor(), std::move(name)).actor;
    const tls::Context& context = upstreams_speak_http2_ ? pki_->with_alpn : pki_->plain;
    stage_.tasks().Spawn(
        actor->Run(guest_has_tls_ ? actor->line.StartTls().Accept(context, pki_->upstream, kNever)
                                  : NoHandshake()));
    return std::move(actor->near_end);
  }

  void TakeLog() {
    const gateway::LogBatch batch = gateway_.log.Take({stored_, true});
    Require(wire::Encode(batch).size() <= kMaxLinkPayload, "a batch fits in a message");
    for (const auto& [id, time, decision, tally] : batch.entries) {
      Require(id > std::exchange(stored_, id), "ids increase");
      log_ += StrCat("log: ", policy::kProtocols(decision.protocol), ' ', decision.host,
                     decision.path, decision.allow ? " allow " : " deny ", decision.rule, ' ',
                     decision.status, ' ', Join(decision.secrets, ","), decision.error, '\n');
    }
  }

  void CheckSecret() const {
    // The fuzzer learns it from comparisons, and may then send it itself.
    const auto knows = [](const Actor* guest) {
      return guest->sent.find("s3c") != std::string::npos;
    };
    if (std::ranges::any_of(guests_, knows)) return;
    for (const auto& [actor, name] : upstreams_) {
      Require(actor->received.find(kSecret) == std::string::npos ||
                  (name == kSecretHost && actor->line.has_tls()),
              "a secret goes only over TLS to its host");
    }
  }

  Pki* pki_;
  Stage stage_;
  gateway::Gateway gateway_{stage_.executor()};
  std::list<gateway::Client> clients_;
  std::vector<Actor*> guests_;
  std::vector<Upstream> upstreams_;
  size_t chosen_ = 0;
  bool guest_has_tls_ = false;
  bool upstreams_speak_http2_ = true;
  std::shared_ptr<Link> dialer_;
  int dialer_mode_ = 0;
  Condition dialer_changed_;
  int64_t stored_ = 0;
  std::string records_;
  std::string log_;
};

}  // namespace

std::string Connection(const Script& script) {
  static Pki pki;
  Play play(&pki);
  for (const auto& [op, bytes] : script) play.Act(op, bytes);
  return play.Finish();
}

}  // namespace space::fuzz
