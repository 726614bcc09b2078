#include "tar/unpack.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <random>
#include <thread>

#include "support/property.h"
#include "support/temp_dir.h"
#include "tar/content.h"
#include "tar/pack.h"

namespace space::tar {
namespace {

struct Member {
  char type;  // As `ls -l` shows it, or 'h' for a hard link.
  std::string name;
  std::string text;  // The content, or a link's target.
  mode_t mode = 0755;
  time_t modified = 0;
};

std::string TarOf(const std::vector<Member>& members) {
  std::string bytes(kMiB, '\0');
  size_t used = 0;
  archive* writer = archive_write_new();
  archive_write_set_format_pax_restricted(writer);
  archive_write_set_bytes_per_block(writer, 0);
  archive_write_open_memory(writer, bytes.data(), bytes.size(), &used);
  const std::map<char, mode_t> types = {{'-', AE_IFREG}, {'h', AE_IFREG}, {'d', AE_IFDIR},
                                        {'l', AE_IFLNK}, {'c', AE_IFCHR}, {'p', AE_IFIFO}};
  for (const Member& member : members) {
    archive_entry* entry = archive_entry_new();
    archive_entry_copy_pathname(entry, member.name.c_str());
    archive_entry_set_mode(entry, types.at(member.type) | member.mode);
    archive_entry_set_mtime(entry, member.modified, 0);
    archive_entry_set_size(entry, member.type == '-' ? std::ssize(member.text) : 0);
    if (member.type == 'l') archive_entry_copy_symlink(entry, member.text.c_str());
    if (member.type == 'h') archive_entry_copy_hardlink(entry, member.text.c_str());
    archive_write_header(writer, entry);
    if (member.type == '-') archive_write_data(writer, member.text.data(), member.text.size());
    archive_entry_free(entry);
  }
  archive_write_free(writer);
  return bytes.substr(0, used);
}

Result<Unpacked> UnpackBytes(const std::string& bytes, const std::string& destination,
                             const UnpackOptions& options = {}) {
  const Fd file = Must(MakeMemoryFile("archive"));
  Must(WriteAllAt(file.get(), bytes, 0));
  return Unpack(file.get(), destination, options);
}

struct stat StatusOf(const std::string& path) {
  struct stat status{};
  Must(CheckSystem(lstat(path.c_str(), &status), path));
  return status;
}

// All that could show a change to what is in `folder`, except below `but`.
std::map<std::string, std::string> Survey(const std::string& folder, const std::string& but) {
  std::map<std::string, std::string> found;
  for (const auto& each : std::filesystem::recursive_directory_iterator(folder)) {
    const std::string path = each.path();
    if (path.starts_with(but)) continue;
    const struct stat status = StatusOf(path);
    found[path] = StrCat(status.st_mode, ' ', status.st_nlink, ' ', status.st_mtime, ' ',
                         ReadFile(path).value_or(""));
  }
  return found;
}

RC_GTEST_PROP(UnpackTest, NoArchiveChangesWhatIsOutside, ()) {
  const TempDir root;
  // Deep enough that even a broken Unpack would stay in `root`.
  const std::string home = root / "1/2/3/4/5/6/7/8";
  const std::string out = home + "/out";
  Must(MakeDirectories(out, 0755));
  Must(MakeDirectories(home + "/a", 0755));
  Must(WriteFile(home + "/a/b", "theirs"));
  std::filesystem::create_symlink("../a", out + "/old");
  std::filesystem::create_hard_link(home + "/a/b", out + "/shared");
  const auto any_path = [&] {
    std::string path = AnyOneOf({"a", "b", "old", "shared", ".", "..", home, "a", "b"});
    if (AnyBelow(2) == 0) path += AnyOneOf({"/a", "/b", "/..", "/a/b"});
    return path;
  };
  const auto survey = [&] {
    auto found = Survey(root.path(), out);
    // The destination may drop its own name for this file.
    found[home + "/a/b"] = StrCat(StatusOf(home + "/a/b").st_mode, Must(ReadFile(home + "/a/b")));
    return found;
  };
  const auto before = survey();
  for (int round = 0; round < 8; ++round) {
    std::vector<Member> members(1 + AnyBelow(3));
    for (Member& member : members) member = {"-dllh"[AnyBelow(5)], any_path(), any_path(), 0777};
    UnpackOptions options{.in_guest = AnyBelow(2) == 0};
    if (options.in_guest) options.flush = [](int) { return Ok(); };
    std::ignore = UnpackBytes(TarOf(members), out, options);
    RC_ASSERT(survey() == before);
    RC_ASSERT(StatusOf(home + "/a/b").st_nlink <= 2U);
  }
}

TEST(UnpackTest, AnArchiveThatIsCutAnywhereFailsAndLeavesWholeFiles) {
  const std::string text(700, 'n');
  const std::string whole = TarOf({{'-', "new", text}, {'-', "old", text}});
  for (size_t size = 0; size < whole.size(); size += 128) {
    const TempDir out;
    Must(WriteFile(out / "old", "old"));
    EXPECT_THAT(UnpackBytes(whole.substr(0, size), out.path()), Fails(ErrorKind::kInvalid)) << size;
    EXPECT_THAT(Must(ReadFile(out / "old")), testing::AnyOf("old", text));
    EXPECT_EQ(ReadFile(out / "new").value_or(text), text);
    EXPECT_THAT(Must(ListDirectory(out.path())), testing::IsSubsetOf({"new", "old"}));
  }
}

TEST(UnpackTest, OldFilesAreReplacedOnlyAfterOneFlushOfAllTheNew) {
  const TempDir out;
  for (const char* name : {"a", "b"}) Must(WriteFile(out / name, "old"));
  const std::string bytes = TarOf({{'-', "a", "new"}, {'h', "b", "a"}});
  const auto fail = [](int) -> Result<> { return MakeError(ErrorKind::kNoSpace, "full"); };
  EXPECT_THAT(UnpackBytes(bytes, out.path(), {.flush = fail}), Fails(ErrorKind::kNoSpace));
  EXPECT_THAT(Must(ListDirectory(out.path())), ElementsAre("a", "b"));

  std::vector<std::string> seen;
  const auto look = [&](int) {
    seen.push_back(Must(ReadFile(out / "a")) + Must(ReadFile(out / "b")));
    return Ok();
  };
  Must(UnpackBytes(bytes, out.path(), {.flush = look}));
  EXPECT_THAT(seen, ElementsAre("oldold", "newnew"));
  EXPECT_EQ(StatusOf(out / "a").st_ino, StatusOf(out / "b").st_ino);
}

TEST(UnpackTest, AnItemCannotBringSiblingsOrBeALink) {
  const TempDir out;
  for (const std::vector<Member>& members :
       std::vector<std::vector<Member>>{{},
                                        {{'-', "other"}},
                                        {{'l', "x", "/"}},
                                        {{'d', "x"}, {'-', "xy"}},
                                        {{'d', "x"}, {'l', "x/up", ".."}, {'-', "x/up/other"}}}) {
    EXPECT_FALSE(UnpackBytes(TarOf(members), out.path(), {.item = "x"}));
    EXPECT_THAT(Must(ListDirectory(out.path())), testing::IsSubsetOf({"x"}));
    EXPECT_FALSE(std::filesystem::is_symlink(out / "x"));
  }
}

TEST(UnpackTest, ItMakesNoNodesOrSetIdFilesAndOpensUpNothing) {
  const TempDir out;
  Must(WriteFile(out / "private", "old", 0600));
  Must(MakeDirectories(out / "closed", 0700));
  const Unpacked made = Must(UnpackBytes(TarOf({{'d', ".", "", 0777},
                                                {'d', "closed", "", 0777},
                                                {'-', "private", "new", 0777},
                                                {'-', "program", "", 06755},
                                                {'c', "\x1b[2Jdevice"},
                                                {'p', "fifo"}}),
                                         out.path()));
  EXPECT_THAT(made.skipped_names, ElementsAre("'\\x1b[2Jdevice'", "'fifo'"));
  EXPECT_THAT(Must(ListDirectory(out.path())), ElementsAre("closed", "private", "program"));
  EXPECT_EQ(StatusOf(out.path()).st_mode & 07777, 0700U);
  EXPECT_EQ(StatusOf(out / "closed").st_mode & 07777, 0700U);
  EXPECT_EQ(StatusOf(out / "private").st_mode & 07777, 0600U);
  EXPECT_EQ(StatusOf(out / "program").st_mode & 07000, 0U);
}

TEST(UnpackTest, ALinkIsFollowedWhileItStaysInside) {
  const TempDir out;
  Must(UnpackBytes(TarOf({{'d', "usr/bin"}, {'l', "bin", "usr/bin"}, {'-', "/bin/sh", "text"}}),
                   out.path()));
  EXPECT_EQ(Must(ReadFile(out / "usr/bin/sh")), "text");
}

// A folder "out" that holds links, as an earlier copy, `cp -r` or git may have left them.
class TypedLinkTest : public testing::Test {
 protected:
  TypedLinkTest() {
    Must(MakeDirectories(out_ + "lib", 0755));
    Must(MakeDirectories(root_ / "outside", 0755));
    for (const std::string& file : {root_ / "outside/rc", out_ + "lib/rc"})
      Must(WriteFile(file, "old"));
  }
  void Link(const std::string& name, const std::string& target) const {
    std::filesystem::create_symlink(target, out_ + name);
  }

  const TempDir root_;
  const std::string out_ = root_ / "out/";
  const std::string file_ = TarOf({{'-', "rc", "new"}});
};

TEST_F(TypedLinkTest, OneThatLeavesItsFolderIsRefusedInBothDirections) {
  Link("absolute", root_ / "outside/rc");
  Link("relative", "../outside/rc");
  Link("folder", root_ / "outside");
  Link("chain", "absolute");
  Link("by-folder", "folder/rc");
  Link("by-proc", "/proc/self/root" + (root_ / "outside/rc"));
  Link("self", ".");
  Link("../sibling", "out/absolute");
  std::filesystem::create_directory(root_ / "out2");
  Link("longer-name", "../out2");
  const auto before = Survey(root_ / "outside", out_);
  for (const char* name :
       {"absolute", "relative", "folder", "folder/", "folder/rc", "folder/a/b/", "chain",
        "by-folder", "by-proc", "self/../outside", "../sibling", "longer-name", "lib/../folder/"}) {
    const auto refused = Fails(ErrorKind::kConflict, "not inside its folder");
    EXPECT_THAT(UnpackBytes(file_, out_ + name, {.item = "rc"}), refused) << name;
    EXPECT_THAT(UnpackBytes(file_, out_ + name), refused) << name;
    EXPECT_THAT(Locate(out_ + name), refused) << name;
  }
  EXPECT_EQ(Survey(root_ / "outside", out_), before);

  Must(UnpackBytes(file_, out_ + "chain", {.item = "rc", .in_guest = true}));
  EXPECT_EQ(Must(ReadFile(root_ / "outside/rc")), "new");
}

TEST_F(TypedLinkTest, OneThatStaysInItsFolderIsWrittenThrough) {
  Link("relative", "lib/rc");
  Link("absolute", out_ + "lib/rc");
  Link("lib64", "../out/lib");
  for (const char* name : {"relative", "absolute", "lib64", "lib64/", "lib64/rc"}) {
    Must(WriteFile(out_ + "lib/rc", "old"));
    Must(UnpackBytes(file_, out_ + name, {.item = "rc"}));
    EXPECT_EQ(Must(ReadFile(out_ + "lib/rc")), "new") << name;
  }
}

TEST_F(TypedLinkTest, OneThatStaysInItsFolderIsNoSourceAndReachesNoHardLink) {
  Must(WriteFile(out_ + "lib/rc", "secret"));
  Link("data.csv", "lib/rc");
  Link("lib64", "lib");
  for (const char* name : {"data.csv", "lib64", "lib64/", "lib64/."})
    EXPECT_THAT(Locate(out_ + name, {.is_source = true}), Fails(ErrorKind::kConflict)) << name;
  EXPECT_THAT(Locate(out_ + "lib64/rc", {.is_source = true}), IsOk());

  std::filesystem::create_hard_link(out_ + "lib/rc", root_ / "outside/shared");
  EXPECT_THAT(UnpackBytes(file_, out_ + "data.csv", {.item = "rc"}),
              Fails(ErrorKind::kConflict, "other names"));
}

TEST_F(TypedLinkTest, OneInTheHomeFolderMayLeadAnywhereButNotThroughARefusedOne) {
  Link("data", root_ / "outside");
  Link("lib/planted", root_ / "outside");
  Link("shortcut", "lib/planted");
  const std::string home = std::getenv("HOME") != nullptr ? std::getenv("HOME") : "/";
  setenv("HOME", out_.c_str(), 1);
  EXPECT_TRUE(UnpackBytes(file_, out_ + "data/rc", {.item = "rc"}));
  EXPECT_THAT(Locate(out_ + "shortcut"), Fails(ErrorKind::kConflict, "planted"));
  setenv("HOME", home.c_str(), 1);
  EXPECT_EQ(Must(ReadFile(root_ / "outside/rc")), "new");
}

TEST_F(TypedLinkTest, ADescriptorIsWrittenInPlace) {
  const Fd open = Must(Open(root_ / "outside/rc", O_RDONLY));
  Must(UnpackBytes(file_, StrCat("/dev/fd/", open.get()), {.item = "rc"}));
  EXPECT_EQ(Must(ReadAll(open.get(), kKiB)), "new");
}

TEST_F(TypedLinkTest, OneToNothingOrToItselfIsAnError) {
  Link("dangling", "missing");
  Link("loop", "loop");
  for (const char* name : {"dangling", "dangling/", "loop"})
    EXPECT_FALSE(UnpackBytes(file_, out_ + name, {.item = "rc"})) << name;
  EXPECT_FALSE(Exists(out_ + "missing"));
}

// The seed fixes the copies. How they interleave with the swaps is up to the scheduler.
TEST_F(TypedLinkTest, OneThatAppearsDuringACopyIsNotFollowed) {
  Must(WriteFile(root_ / "outside/rc", "secret"));
  Must(WriteFile(out_ + "rc", "old"));
  std::filesystem::create_hard_link(out_ + "rc", out_ + "twin");  // It is rewritten in place.
  Link("lib.swap", root_ / "outside");
  Link("rc.swap", root_ / "outside/rc");
  const auto before = Survey(root_ / "outside", out_);
  const std::jthread swapper([&](const std::stop_token& stop) {
    for (size_t count = 0; !stop.stop_requested(); ++count) {
      const std::string path = out_ + (count % 2 == 0 ? "lib" : "rc");
      renameat2(AT_FDCWD, path.c_str(), AT_FDCWD, (path + ".swap").c_str(), RENAME_EXCHANGE);
    }
  });
  const std::string tree = TarOf({{'-', "lib/rc", "new"}});
  const std::array names{"lib", "lib/", "lib/rc", "lib/new/", "rc"};
  std::mt19937 random(14);
  std::array<int, 2> outcomes{};  // Refusals and successes.
  for (int round = 0; round < 100'000 && std::ranges::min(outcomes) < 300; ++round) {
    const std::string path = out_ + names.at(random() % names.size());
    ++outcomes.at(UnpackBytes(file_, path, {.item = "rc"}).has_value() ? 1 : 0);
    std::ignore = random() % 2 == 0 ? UnpackBytes(file_, path) : UnpackBytes(tree, out_);
    const Fd packed = Must(MakeMemoryFile("archive"));
    if (const Result<Location> source = Locate(path))
      std::ignore = Pack(*source, "item", packed.get());
    ASSERT_THAT(Must(ReadFile(DescriptorPath(packed.get()))),
                testing::Not(testing::HasSubstr("secret")))
        << path;
    ASSERT_EQ(Survey(root_ / "outside", out_), before) << path;
  }
  EXPECT_GT(std::ranges::min(outcomes), 0);
}

TEST(RewriteTest, ItKeepsHolesAndAFailureLeavesOnlyTheStartOfTheNewContent) {
  const TempDir out;
  const Fd from = Must(Open(out / "from", O_RDWR | O_CREAT));
  Must(WriteAllAt(from.get(), std::string(kMiB, 'n'), 0));
  Must(WriteAllAt(from.get(), "middle", 2 * kMiB));
  Must(CheckSystem(ftruncate(from.get(), 3 * kMiB), "sizing"));
  Must(WriteFile(out / "to", std::string(3 * kMiB + 1, 'o')));
  const Fd to = Must(Open(out / "to", O_WRONLY));
  Must(Rewrite(from.get(), to.get()));
  EXPECT_TRUE(Must(ReadFile(out / "to")) == Must(ReadFile(out / "from")));
  EXPECT_LT(StatusOf(out / "to").st_blocks * S_BLKSIZE, 2 * kMiB);

  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit low{64 * kKiB, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &low);
  const Result<> cut = Rewrite(from.get(), to.get());
  setrlimit(RLIMIT_FSIZE, &usual);
  std::ignore = std::signal(SIGXFSZ, handler);
  EXPECT_FALSE(cut);
  EXPECT_TRUE(Must(ReadFile(out / "to")) == std::string(64 * kKiB, 'n'));
  EXPECT_LT(StatusOf(out / "to").st_blocks * S_BLKSIZE, 128 * kKiB);
}

TEST(UnpackTest, AHardLinkCannotNameAnOlderFile) {
  const TempDir out;
  Must(WriteFile(out / ".env", "secret"));
  EXPECT_THAT(UnpackBytes(TarOf({{'h', "readme", ".env"}}), out.path()),
              Fails(ErrorKind::kInvalid, "hard link"));
}

TEST(UnpackTest, DepthAndPaddingHaveLimits) {
  const TempDir out;
  const std::string deep = Join(std::vector<std::string>(kMaxDepth + 2, "d"), "/");
  EXPECT_THAT(UnpackBytes(TarOf({{'d', deep}}), out.path()), Fails(ErrorKind::kTooLarge));
  EXPECT_THAT(UnpackBytes(std::string(9 * kMiB, '\0'), out.path()), Fails(ErrorKind::kTooLarge));
}

RC_GTEST_PROP(PackTest, AnyNameTimeAndHolesComeBack, ()) {
  const TempDir root;
  std::string name =
      "n" +
      AnyMixOf({"\xe9", "é", "e\xcc\x81", "\n", std::string(90, 'x')}).substr(0, AnyBelow(250));
  std::erase_if(name, [](char c) { return c == '/' || c == '\0'; });
  const std::string path = root / ("in/" + name);
  Must(MakeDirectories(root / "in", 0755));
  const Fd file = Must(Open(path, O_WRONLY | O_CREAT));
  for (uint64_t left = AnyBelow(4); left > 0; --left)
    Must(WriteAllAt(file.get(), "data", AnyBelow(400 * kKiB)));
  if (AnyBelow(2) == 0) Must(CheckSystem(ftruncate(file.get(), AnyBelow(500 * kKiB)), "sizing"));
  const timespec when{static_cast<time_t>(AnyBelow(3'000'000'000)) - 1'000'000'000, 0};
  Must(CheckSystem(futimens(file.get(), std::array{when, when}.data()), "dating"));
  std::filesystem::create_symlink(name, root / "in/link");
  std::filesystem::create_hard_link(path, root / "in/twin");

  const Fd packed = Must(MakeMemoryFile("archive"));
  Must(Pack(Must(Locate(root / "in")), "in", packed.get()));
  lseek(packed.get(), 0, SEEK_SET);
  Must(Unpack(packed.get(), root / "out", {.item = "in"}));
  const std::string copy = root / ("out/" + name);
  RC_ASSERT(Must(ReadFile(copy)) == Must(ReadFile(path)));
  RC_ASSERT(StatusOf(copy).st_mtime == when.tv_sec);
  if (name.size() < 98) RC_ASSERT(StatusOf(copy).st_blocks <= StatusOf(path).st_blocks);
  RC_ASSERT(StatusOf(copy).st_ino == StatusOf(root / "out/twin").st_ino);
  RC_ASSERT(std::filesystem::read_symlink(root / "out/link").native() == name);
}

}  // namespace
}  // namespace space::tar
