#include "store/sandbox_table.h"

#include "store/checkpoint_table.h"
#include "store/lost_disk_table.h"
#include "store/operation_table.h"
#include "store/saved_template_table.h"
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
  Result<> Apply(const Change& change) { return Await(table_.Apply(&change)); }
  Sandbox Add(std::string name, Metadata metadata = {}) {
    Sandbox sandbox = Make(std::move(name), std::move(metadata));
    Must(Apply({.created = {sandbox}}));
    return sandbox;
  }
  std::string Names(SandboxQuery query) {
    std::string names;
    for (const Sandbox& each : Do(table_.List(org_, std::move(query)))) names += each.spec.name;
    return names;
  }
  std::optional<Operation> Find(const Operation& operation) {
    return Do(operations_.Find(org_, operation.id));
  }

  int made_ = 0;
  SandboxTable table_{database_.get()};
  OperationTable operations_{database_.get()};
  CheckpointTable checkpoints_{database_.get()};
};

TEST_F(SandboxTableTest, KeepsEveryField) {
  Sandbox sent = Make("é'", {{"text", "1"}, {"number", INT64_MIN}, {"flag", true}});
  sent.spec.template_reference = "base:latest";
  sent.spec.shape = {2, 768, 999};
  sent.spec.env = {{"A", "line\n\"two\""}, {"EMPTY", ""}};
  sent.spec.idle_action = IdleAction::kDelete;
  sent.template_digest = "sha256:00";
  sent.created_at = FromMicros(1);
  sent.forked_from = SandboxId::New();
  Must(Apply({.created = {sent}}));
  EXPECT_FALSE(Do(table_.Inherit("")).at(0).saved_at);
  sent.spec.rolling = {1min, 2h};
  sent.base = "base";
  sent.machine = "machine";
  sent.manifest = "manifest";
  sent.saved_at = FromMicros(3);
  sent.epoch = 4;
  sent.recovery = {"it came back", Loss::kWorkerLost, FromMicros(5), true};
  sent.notice = "nobody has heard";
  sent.state_reason = "it was tired";
  sent.halted = sent.spec.chose_idle_timeout = true;
  sent.live_commands = {"a", "b"};
  sent.console = "last words";
  sent.spec.idle_timeout = 1234ms;
  sent.runtime = "qemu";
  sent.accelerator = "kvm";
  sent.state = SandboxState::kFailed;
  sent.vm = VmId::New();
  sent.failure = "it fell over";
  sent.updated_at = FromMicros(2);
  Must(Apply({sent}));

  const auto fields = [](const Sandbox& s) {
    return std::tuple(
        s.id.str(), s.org.str(), s.spec.name, s.spec.template_reference, s.spec.shape, s.spec.env,
        s.spec.metadata, s.spec.idle_timeout.count(), s.spec.idle_action, s.template_digest,
        s.runtime, s.accelerator, s.state, s.vm.str(), s.failure, ToMicros(s.created_at),
        ToMicros(s.updated_at), s.spec.rolling.interval.count(), s.spec.rolling.retention.count(),
        s.base, s.machine, s.manifest, ToMicros(s.saved_at.value()), s.epoch, s.forked_from.str(),
        s.recovery.message, s.recovery.reason, ToMicros(s.recovery.time), s.recovery.files_lost,
        s.notice, s.state_reason, s.halted, s.spec.chose_idle_timeout, s.live_commands, s.console);
  };
  EXPECT_EQ(fields(Do(table_.Find(sent.org, sent.id)).value()), fields(sent));
  sent.spec.env.clear();
  sent.console.clear();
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

TEST_F(SandboxTableTest, FindsByEitherEndOfAnIdAndByParent) {
  const Sandbox a = Add("a");
  Sandbox b = Make("b");
  b.forked_from = a.id;
  Must(Apply({.created = {b}}));
  EXPECT_EQ(Names({.id_part = "sbx_0000"}), "ba");
  EXPECT_EQ(Names({.id_part = b.id.str().substr(30)}), "b");
  EXPECT_EQ(Names({.id_part = a.id.str()}), "a");
  for (const std::string& part : {std::string("7000"), std::string("%"), 'x' + a.id.str()})
    EXPECT_EQ(Names({.id_part = part}), "") << part;
  EXPECT_EQ(Names({.forked_from = a.id.str()}), "b");
  EXPECT_EQ(Names({.forked_from = b.id.str()}), "");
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
  Must(Apply({c}));
  EXPECT_EQ(Names({.state = SandboxState::kRunning}), "c");
}

TEST_F(SandboxTableTest, NamesMatchExactlyAndMayRepeat) {
  for (const char* name : {"a", "", "A", "ab"}) Add(name);
  const Sandbox newest = Add("a", {{"team", "red"}});
  EXPECT_EQ(Names({.name = "a"}), "aa");
  EXPECT_EQ(Names({.before = newest.id.str(), .name = "a"}), "a");
  EXPECT_EQ(Names({.labels = {{"team", "red"}}, .name = "a"}), "a");
  EXPECT_EQ(Names({.name = "%"}), "");
  EXPECT_TRUE(Do(table_.List(other_org_, {.name = "a"})).empty());
}

TEST_F(SandboxTableTest, AnotherOrganisationSeesNothing) {
  const Sandbox sandbox = Make("a", {{"team", "red"}});
  const Operation creation = Begin(sandbox);
  Must(Apply({.created = {sandbox}, .operations = {creation}}));
  EXPECT_EQ(Names({}), "a");
  EXPECT_TRUE(Find(creation));
  EXPECT_TRUE(Do(table_.List(other_org_, {})).empty());
  EXPECT_TRUE(Do(table_.List(other_org_, {.labels = {{"team"}}})).empty());
  EXPECT_FALSE(Do(operations_.Find(other_org_, creation.id)));
}

TEST_F(SandboxTableTest, AChangeIsStoredWholeOrNotAtAll) {
  Sandbox sandbox = Add("a");
  const Operation fork = Begin(sandbox, OperationKind::kFork);
  sandbox.state = SandboxState::kRunning;
  EXPECT_THAT(Apply({.sandbox = sandbox, .created = {Make("b"), sandbox}, .operations = {fork}}),
              Fails(ErrorKind::kConflict));
  EXPECT_EQ(Names({.state = SandboxState::kCreating}), "a");
  EXPECT_FALSE(Find(fork));
}

TEST_F(SandboxTableTest, OperationsEndOnceAndOutliveTheirSandbox) {
  Sandbox sandbox = Add("a", {{"team", "red"}});
  Operation creation = Begin(sandbox);
  const Operation deletion = Begin(sandbox, OperationKind::kDelete);
  Must(Apply({.operations = {creation, deletion}}));
  creation.state = OperationState::kFailed;
  creation.error = "no memory";
  creation.completed_at = FromMicros(10);
  Must(Apply({.operations = {creation}}));
  sandbox.state = SandboxState::kDeleted;
  creation.state = OperationState::kCanceled;
  Must(Apply({.sandbox = sandbox, .operations = {creation}}));
  EXPECT_EQ(Names({}), "");

  Do(operations_.Forget(FromMicros(10)));
  const Operation ended = Find(creation).value();
  EXPECT_EQ(ended.state, OperationState::kFailed);
  EXPECT_EQ(ended.error, "no memory");
  EXPECT_EQ(ToMicros(ended.completed_at.value()), 10);
  Do(operations_.Forget(FromMicros(11)));
  EXPECT_FALSE(Find(creation));
  EXPECT_EQ(Find(deletion).value().state, OperationState::kRunning);
}

TEST_F(SandboxTableTest, UnfinishedOperationsComeBackInOrderWithTheirArguments) {
  const Sandbox sandbox = Add("a");
  Operation later = Begin(sandbox, OperationKind::kRollback);
  later.created_at = FromMicros(2);
  later.arguments = {"before", true, true};
  Operation earlier = Begin(sandbox, OperationKind::kFork);
  earlier.created_at = FromMicros(1);
  earlier.arguments = {.count = 7, .metadata = {{"run", 3}}};
  earlier.children = {{SandboxId::New(), SandboxState::kFailed, "no room"}};
  Must(Apply({.operations = {later, earlier}}));

  const std::vector<Operation> found = Do(operations_.UnfinishedOf(sandbox.id));
  ASSERT_EQ(found.size(), 2);
  EXPECT_EQ(std::tie(found[0].arguments.count, found[0].arguments.metadata),
            std::tie(earlier.arguments.count, earlier.arguments.metadata));
  const Child& child = found[0].children.at(0);
  EXPECT_EQ(std::tuple(child.id.str(), child.state, child.error),
            std::tuple(earlier.children[0].id.str(), SandboxState::kFailed, "no room"));
  const OperationArguments& arguments = found[1].arguments;
  EXPECT_EQ(std::tie(arguments.checkpoint, arguments.boot_from_disk, arguments.stay_suspended),
            std::tuple("before", true, true));
}

TEST_F(SandboxTableTest, RootsAreWhatSandboxesAndTheirCheckpointsName) {
  Sandbox sandbox = Add("a");
  Add("never saved");
  const Checkpoint checkpoint{SnapshotId::New(), org_, sandbox.id, "first", false, "old"};
  sandbox.manifest = "new";
  Must(Apply({.sandbox = sandbox, .checkpoint = checkpoint}));
  Do(database_->Persist());
  EXPECT_THAT(Do(checkpoints_.Roots(org_)), testing::UnorderedElementsAre("old", "new"));
  EXPECT_EQ(Do(checkpoints_.FindIn(sandbox.id, "first")).value().id.str(), checkpoint.id.str());
  EXPECT_EQ(Do(checkpoints_.FindIn(sandbox.id, checkpoint.id.str())).value().name, "first");
  EXPECT_FALSE(Do(checkpoints_.Find(other_org_, checkpoint.id)));
  EXPECT_TRUE(Do(checkpoints_.Roots(other_org_)).empty());

  sandbox.state = SandboxState::kDeleted;
  Must(Apply({sandbox}));
  EXPECT_TRUE(Do(checkpoints_.Roots(org_)).empty());
}

TEST_F(SandboxTableTest, ALostDiskKeepsTheSnapshotThatItMayNeed) {
  LostDiskTable lost(database_.get());
  const VmId vm = VmId::New();
  Sandbox sandbox = Add("a");
  sandbox.manifest = "woken from";
  Must(Apply({sandbox}));
  Do(database_->Transact({LostDiskTable::Insert(vm, sandbox.id, Now())}));
  sandbox.manifest = "saved elsewhere";
  Must(Apply({sandbox}));
  EXPECT_EQ(Do(lost.Find(vm)).value().manifest, "woken from");
  EXPECT_THAT(Do(checkpoints_.Roots(org_)), testing::Contains("woken from"));

  Do(lost.Replace(vm, {SnapshotId::New(), org_, sandbox.id, "recovered", false, "salvaged"}));
  EXPECT_THAT(Do(checkpoints_.Roots(org_)),
              testing::UnorderedElementsAre("saved elsewhere", "salvaged"));
}

TEST_F(SandboxTableTest, KeepsALifetimeAndAnIngress) {
  Sandbox sent = Make("a");
  sent.spec.lifetime.action = EndAction::kShutDown;
  sent.spec.wakes_on_use = false;
  sent.spec.ingress = {true, "mask"};
  sent.saved_template = "saved";
  Must(Apply({.created = {sent}}));
  sent.spec.lifetime.span = 5s;
  sent.ends_at = FromMicros(6);
  sent.disk_only = true;
  Must(Apply({.sandbox = sent}));
  const auto fields = [](const Sandbox& each) {
    const SandboxSpec& spec = each.spec;
    return std::tuple(spec.lifetime.span, spec.lifetime.action, spec.wakes_on_use,
                      spec.ingress.is_public, spec.ingress.host_mask, each.saved_template,
                      each.ends_at, each.disk_only);
  };
  EXPECT_TRUE(fields(Do(table_.Find(sent.org, sent.id)).value()) == fields(sent));
}

TEST_F(SandboxTableTest, ASavedTemplateOutlivesItsSandboxUntilItIsReplaced) {
  SavedTemplateTable templates(database_.get());
  Sandbox source = Add("a");
  SavedTemplate saved{SnapshotId::New(), org_, source.id, "name", "first", "base"};
  saved.env = {{"A", "b"}};
  Must(Apply({.saved_template = saved}));
  source.state = SandboxState::kDeleted;
  Must(Apply({.sandbox = source}));
  EXPECT_THAT(Do(checkpoints_.Roots(org_)), testing::ElementsAre("first"));
  EXPECT_EQ(Do(templates.All()).at(0).env, saved.env);
  EXPECT_TRUE(Do(templates.List(OrgId::New(), {})).empty());

  saved.id = SnapshotId::New();
  saved.manifest = "second";
  Must(Apply({.saved_template = saved}));
  EXPECT_THAT(Do(checkpoints_.Roots(org_)), testing::ElementsAre("second"));
  EXPECT_EQ(Do(templates.List(org_, {.sandbox = source.id})).size(), 1U);
  Do(database_->Transact({SavedTemplateTable::Remove(saved)}));
  EXPECT_TRUE(Do(checkpoints_.Roots(org_)).empty());
}

TEST_F(SandboxTableTest, ABuiltTemplateReplacesASavedOneUnderEitherSpellingOfLatest) {
  SavedTemplateTable templates(database_.get());
  Must(Apply({.saved_template = SavedTemplate{SnapshotId::New(), org_, {}, "a:default", "old"}}));
  const BuiltImage image{"sha256:1",
                         "root",
                         4096,
                         {{{"A", "b"}}, "/app", "1:2", {"e"}, {"c", ""}},
                         Startup{{"serve"}, {"check", "now"}, "root"}};
  const SavedTemplate built{.id = SnapshotId::New(),
                            .org = org_,
                            .name = "a:latest",
                            .image = std::make_shared<const BuiltImage>(image),
                            .pool_size = 2,
                            .policy = policy::Document{.default_allow = true}};
  Must(Apply({.saved_template = built}));
  const std::vector<SavedTemplate> all = Do(templates.All());
  ASSERT_EQ(all.size(), 1U);
  ASSERT_TRUE(all[0].image);
  EXPECT_EQ(all[0].image->config.env, image.config.env);
  EXPECT_EQ(all[0].image->config.command, image.config.command);
  EXPECT_THAT(all[0].image->startup.value_or(Startup()).ready_check,
              testing::ElementsAre("check", "now"));
  EXPECT_EQ(all[0].pool_size, 2);
  EXPECT_TRUE(all[0].policy.value_or(policy::Document()).default_allow);
  EXPECT_TRUE(Do(checkpoints_.Roots(org_)).empty());
  EXPECT_TRUE(Do(templates.List(org_, {})).empty());
}

TEST_F(SandboxTableTest, AHiddenSandboxIsStoredAndNotListed) {
  Must(Apply({.created = {{.id = SandboxId::New(), .org = org_, .spec = {.hidden = true}}}}));
  EXPECT_TRUE(Do(table_.List(org_, {})).empty());
  EXPECT_TRUE(Do(table_.Inherit("")).at(0).spec.hidden);
}

}  // namespace
}  // namespace space::store
