#include "vmm/qmp.h"

#include "base/units.h"
#include "support/loop.h"

namespace space::vmm {
namespace {

using enum ErrorKind;

class QmpTest : public testing::Test, public Loop {
 protected:
  Peer qemu_{this};
  Qmp qmp_{executor(), qemu_.TakeNearEnd()};
};

TEST_F(QmpTest, NegotiatesAfterTheGreeting) {
  const auto negotiated = Start(qmp_.Negotiate());
  qemu_.Send("{\"QMP\": {}}\r\n");
  EXPECT_EQ(qemu_.Receive(), R"({"execute":"qmp_capabilities","arguments":{}})");
  qemu_.Send("{\"event\": \"RESUME\"}\r\n{\"ret");
  EXPECT_FALSE(negotiated->has_value());
  qemu_.Send("urn\": {}}\r\n");
  EXPECT_THAT(Await(negotiated), IsOk());
}

TEST_F(QmpTest, QuotesARefusal) {
  qemu_.Send(R"({"error": {"desc": "no\u001b"}})"
             "\n");
  EXPECT_THAT(Await(qmp_.Execute("stop")), Fails(kInternal, "QEMU refused stop: 'no\\x1b'"));
}

TEST_F(QmpTest, RefusesWhatIsNotJson) {
  qemu_.Send("garbage\n");
  EXPECT_THAT(Await(qmp_.Execute("stop")), Fails(kInternal, "malformed JSON"));
}

TEST_F(QmpTest, RefusesAnEndlessLine) {
  qemu_.StartSending(std::string(kMiB, ' '));
  EXPECT_THAT(Await(qmp_.Execute("stop")), Fails(kInternal, "too long a line"));
}

TEST_F(QmpTest, NoticesThatQemuHasGone) {
  const auto stopped = Start(qmp_.Execute("stop"));
  qemu_.Receive();
  qemu_.Close();
  EXPECT_THAT(Await(stopped), Fails(kUnavailable, "closed its control socket"));
}

TEST_F(QmpTest, SeesAMigrationEndEvenBeforeTheReply) {
  const auto event = [](std::string_view status) {
    return ToJson({{"event", "MIGRATION"}, {"data", {{"status", status}}}}) + "\n";
  };
  qemu_.Send(event("completed") + "{\"return\": {}}\n");
  Do(qmp_.Execute("migrate"));
  EXPECT_THAT(Await(qmp_.AwaitMigration()), IsOk());

  qemu_.Send(event("active") + event("failed"));
  EXPECT_THAT(Await(qmp_.AwaitMigration()), Fails(kInternal, "could not transfer"));
}

}  // namespace
}  // namespace space::vmm
