#include "api/e2b/envd/file_messages.h"

#include "support/results.h"

namespace space::api::e2b::envd {
namespace {

using enum guest_io::FileType;

TEST(DescribeEntry, DescribesAFile) {
  const guest_io::FileDetail detail{"u", "g", kFile, 0644, "", {{"e2b.a", "b"}, {"other", "c"}}};
  EXPECT_EQ(DescribeEntry({.path = "/a//./b/", .type = kFile, .size = 4, .mode = 0644}, detail),
            Must(ParseJsonObject(R"({"name": "b", "type": "FILE_TYPE_FILE", "path": "/a/b",
                "size": "4", "mode": 420, "permissions": "-rw-r--r--", "owner": "u", "group": "g",
                "modifiedTime": "1970-01-01T00:00:00.000000Z", "metadata": {"a": "b"}})")));
}

TEST(DescribeEntry, ALinkHasItsTargetsTypeAndMode) {
  const json::object view =
      DescribeEntry({.path = "/l", .type = kSymlink, .mode = 0777},
                    {.type = kDirectory, .mode = 01755, .resolved_target = "/a/../d"});
  EXPECT_EQ(StrCat(StringAt(view, "type"), ' ', StringAt(view, "permissions"), ' ',
                   StringAt(view, "symlinkTarget")),
            "FILE_TYPE_DIRECTORY Lrwxrwxrwx /d");
  EXPECT_EQ(view.at("mode"), 0755);
  EXPECT_TRUE(BoolAt(view, "isSymlink"));
  EXPECT_EQ(StringAt(DescribeEntry({.type = kDirectory, .mode = 01777}, {}), "permissions"),
            "dtrwxrwxrwx");
}

TEST(DescribeEvent, NamesAreRelativeToTheRoot) {
  const std::array<std::string, 3> cases[] = {
      {"/a", "/a/b/c", "b/c"}, {"/a/", "/a/b", "b"}, {"/", "/b", "b"}, {"/a", "/a", "."}};
  for (const auto& [root, path, name] : cases) {
    EXPECT_EQ(ToJson(DescribeEvent({guest_io::FileEventKind::kModified, path}, root)),
              R"({"name":")" + name + R"(","type":"EVENT_TYPE_WRITE"})");
  }
}

TEST(ReadFileQuery, RefusesWhatCouldBeReadInTwoWays) {
  const FileQuery query = Must(ReadFileQuery({{"signature", "s"}, {"path", "a"}}));
  EXPECT_EQ(StrCat(query.path, ',', query.user), "a,");
  EXPECT_THAT(ReadFileQuery({{"path", "a"}, {"path", "b"}}), Fails(ErrorKind::kInvalid, "path"));
  EXPECT_THAT(ReadFileQuery({{"Username", "root"}}), Fails(ErrorKind::kInvalid, "username"));
  for (const std::string& path : {std::string(), std::string("a\0b", 3), std::string(4097, 'a')})
    EXPECT_THAT(CheckPath(path), Fails(ErrorKind::kInvalid));
}

TEST(ReadMetadata, KeepsTheFirstOfEachKeyInLowerCase) {
  const auto attributes =
      Must(ReadMetadata({{"X-Metadata-Key", "One"}, {"Host", "h"}, {"x-metadata-key", "two"}}));
  EXPECT_EQ(ToJson(DescribeUpload("/a/b", attributes)),
            R"({"name":"b","path":"/a/b","type":"file","metadata":{"key":"One"}})");
  EXPECT_EQ(ToJson(DescribeUpload("/b", {})), R"({"name":"b","path":"/b","type":"file"})");
}

TEST(ReadMetadata, HasLimits) {
  EXPECT_THAT(ReadMetadata({{"X-Metadata-a", std::string(4086, 'v')}}), IsOk());
  const http::Fields cases = {{"X-Metadata-a", std::string(4087, 'v')},
                              {"X-Metadata-" + std::string(247, 'k'), ""},
                              {"X-Metadata-", "v"},
                              {"X-Metadata-a", "é"}};
  for (const auto& header : cases) EXPECT_THAT(ReadMetadata({header}), Fails(ErrorKind::kInvalid));
}

}  // namespace
}  // namespace space::api::e2b::envd
