#include "store/sandbox_table.h"

#include "support/store_fixture.h"

namespace space::store {
namespace {

class SandboxTableTest : public StoreFixture {
 protected:
  // Ids grow with each call.
  Sandbox Make(std::string name, Metadata metadata = {}) {
    return {.id = *SandboxId::FromUuid(StrCat("00000000-0000-7000-8000-00000000000", made_++)),
            .org = org_,
            .spec = {.name = std::move(name), .metadata = std::move(metadata)}};
  }
  static Operation Begin(const Sandbox& sandbox, OperationKind kind = OperationKind::kCreate) {
    return {.id = OperationId::New(), .org = sandbox.org, .sandbox = sandbox.id, .kind = kind};
  }
  Sandbox Add(std::string name, Metadata metadata = {}) {
    Sandbox sandbox = Make(std::move(name), std::move(metadata));
    Do(table_.Insert(sandbox, Begin(sandbox)));
    return sandbox;
  }
  std::string Names(SandboxQuery query) {
    std::string names;
    for (const Sandbox& each : Do(table_.List(org_, std::move(query)))) names += each.spec.name;
    return names;
  }
  std::optional<Operation> Find(const Operation& operation) {
    return Do(table_.FindOperation(org_, operation.id));
  }

  int made_ = 0;
  SandboxTable table_{database_.get()};
};

TEST_F(SandboxTableTest, KeepsEveryField) {
  Sandbox sent = Make("é'", {{"text", "1"}, {"number", INT64_MIN}, {"flag", true}});
  sent.spec.template_reference = "base:latest";
  sent.spec.shape = {2, 768, 999};
  sent.spec.env = {{"A", "line\n\"two\""}, {"EMPTY", ""}};
  sent.spec.idle_action = IdleAction::kDelete;
  sent.template_digest = "sha256:00";
  sent.created_at = FromMicros(1);
  Do(table_.Insert(sent, Begin(sent)));
  sent.spec.idle_timeout = 1234ms;
  sent.runtime = "qemu";
  sent.accelerator = "kvm";
  sent.state = SandboxState::kFailed;
  sent.vm = VmId::New();
  sent.failure = "it fell over";
  sent.updated_at = FromMicros(2);
  Do(table_.Update(sent, {}, {}));

  const auto fields = [](const Sandbox& s) {
    return std::tuple(s.id.str(), s.org.str(), s.spec.name, s.spec.template_reference, s.spec.shape,
                      s.spec.env, s.spec.metadata, s.spec.idle_timeout.count(), s.spec.idle_action,
                      s.template_digest, s.runtime, s.accelerator, s.state, s.vm.str(), s.failure,
                      ToMicros(s.created_at), ToMicros(s.updated_at));
  };
  EXPECT_EQ(fields(Do(table_.All()).at(0)), fields(sent));
  sent.spec.env.clear();
  EXPECT_EQ(fields(Do(table_.List(org_, {})).at(0)), fields(sent));
}

TEST_F(SandboxTableTest, LabelsMatchExactlyWhateverTheyHold) {
  const std::string hostile = "x' OR '1'='1\"); -- $1";
  Add("a", {{"team", "red"}, {"n", 7}, {"on", true}});
  Add("b", {{"team", "blue"}, {"n", "7"}});
  Add("c", {{hostile, hostile}, {"team", ""}});
  const std::pair<std::vector<LabelFilter>, const char*> cases[] = {
      {{{"team"}}, "cba"},        {{{"team", "red"}}, "a"}, {{{"team", ""}}, "c"},
      {{{"n", "7"}}, "ba"},       {{{"on", "true"}}, "a"},  {{{"n", "7"}, {"team", "blue"}}, "b"},
      {{{"team", "%"}}, ""},      {{{"team", "RED"}}, ""},  {{{"team", hostile}}, ""},
      {{{hostile, hostile}}, "c"}};
  for (const auto& [labels, names] : cases) {
    EXPECT_EQ(Names({.labels = labels}), names)
        << labels[0].name << '=' << labels[0].value.value_or("");
  }
}

TEST_F(SandboxTableTest, PagesNewestFirst) {
  const Sandbox a = Add("a");
  Add("b");
  Sandbox c = Add("c");
  Add("d");
  EXPECT_EQ(Names({.limit = 2}), "dc");
  EXPECT_EQ(Names({.before = c.id.str(), .limit = 2}), "ba");
  EXPECT_EQ(Names({.before = a.id.str()}), "");
  c.state = SandboxState::kRunning;
  Do(table_.Update(c, {}, {}));
  EXPECT_EQ(Names({.state = SandboxState::kRunning}), "c");
}

TEST_F(SandboxTableTest, AnotherOrganisationSeesNothing) {
  const Sandbox sandbox = Make("a", {{"team", "red"}});
  const Operation creation = Begin(sandbox);
  Do(table_.Insert(sandbox, creation));
  EXPECT_EQ(Names({}), "a");
  EXPECT_TRUE(Find(creation));
  EXPECT_TRUE(Do(table_.List(other_org_, {})).empty());
  EXPECT_TRUE(Do(table_.List(other_org_, {.labels = {{"team"}}})).empty());
  EXPECT_FALSE(Do(table_.FindOperation(other_org_, creation.id)));
}

TEST_F(SandboxTableTest, AStateAndItsOperationAreStoredTogetherOrNotAtAll) {
  Sandbox sandbox = Make("a");
  const Operation creation = Begin(sandbox);
  Do(table_.Insert(sandbox, creation));
  EXPECT_THAT(Await(table_.Insert(Make("b"), creation)), Fails(ErrorKind::kConflict));
  sandbox.state = SandboxState::kRunning;
  EXPECT_THAT(Await(table_.Update(sandbox, Outcome{}, creation)), Fails(ErrorKind::kConflict));
  EXPECT_EQ(Names({.state = SandboxState::kCreating}), "a");
  EXPECT_EQ(Find(creation).value().state, OperationState::kRunning);
}

TEST_F(SandboxTableTest, OperationsEndOnceAndOutliveTheirSandbox) {
  Sandbox sandbox = Make("a", {{"team", "red"}});
  const Operation creation = Begin(sandbox);
  const Operation deletion = Begin(sandbox, OperationKind::kDelete);
  Do(table_.Insert(sandbox, creation));
  sandbox.failure = "no memory";
  sandbox.updated_at = FromMicros(10);
  Do(table_.Update(sandbox, Outcome{.state = OperationState::kFailed}, deletion));
  sandbox.state = SandboxState::kDeleted;
  Do(table_.Update(sandbox, Outcome{.state = OperationState::kCanceled}, {}));
  EXPECT_EQ(Names({}), "");

  Do(table_.ForgetOperations(FromMicros(10)));
  const Operation ended = Find(creation).value();
  EXPECT_EQ(ended.state, OperationState::kFailed);
  EXPECT_EQ(ended.error, "no memory");
  EXPECT_EQ(ToMicros(ended.completed_at.value()), 10);
  Do(table_.ForgetOperations(FromMicros(11)));
  EXPECT_FALSE(Find(creation));
  EXPECT_EQ(Find(deletion).value().state, OperationState::kRunning);
}

}  // namespace
}  // namespace space::store
