#include "gateway/sniff.h"

#include "support/property.h"
#include "support/results.h"

namespace space::gateway {
namespace {

using enum Opening;

std::string Block(size_t width, const std::string& bytes) {
  std::string block;
  while (width-- > 0) block += static_cast<char>(bytes.size() >> 8 * width);
  return block + bytes;
}
std::string Entry(const std::string& name) { return '\0' + Block(2, name); }
std::string NameExtension(const std::string& entries) {
  return std::string(2, '\0') + Block(2, Block(2, entries));
}
std::string Hello(const std::string& extensions, const std::string& after = "") {
  return '\1' + Block(3, StrCat("\3\3", std::string(32, 'r'), Block(1, "session"),
                                Block(2, "\x13\1"), Block(1, {'\0'}), Block(2, extensions), after));
}
std::string Record(const std::string& bytes) { return "\x16\3\1" + Block(2, bytes); }

TEST(Classify, CountsWhatALaxServerWouldTake) {
  const std::pair<std::string, Opening> cases[] = {{"", kUndecided},
                                                   {"GET /", kUndecided},
                                                   {"\x16", kUndecided},
                                                   {"PRI * HT", kUndecided},
                                                   {"GET / HTTP/1.1\r\n", kHttp1},
                                                   {"\r\n\nget\t/\thttp/9", kHttp1},
                                                   {"GET /" + std::string(20000, 'a'), kHttp1},
                                                   {"PRI * HTTP/2.0\r\n", kHttp2},
                                                   {"\x16\3", kTls},
                                                   {"\x15\3\3", kTls},
                                                   {"\x80\x2e\1\3\1", kTls},
                                                   {"SSH-2.0-OpenSSH\r\n", kOther},
                                                   {std::string("\0\0\0\x08", 4), kOther}};
  for (const auto& [bytes, opening] : cases) EXPECT_EQ(Classify(bytes), opening) << Quote(bytes);
}

RC_GTEST_PROP(Classify, MoreBytesNeverChangeAnAnswer, ()) {
  const std::string bytes = AnyMixOf({"PRI * HTTP/", "2", " HTTP/", "\r\n", "\x16", "\3", "\x80"});
  const Opening early = Classify(bytes.substr(0, AnyBelow(bytes.size() + 1)));
  RC_ASSERT(early == kUndecided || early == Classify(bytes));
}

RC_GTEST_PROP(ReadServerName, WaitsForAllRecordsOfAHello, ()) {
  std::string bytes;
  for (const std::string& piece :
       AnySplitOf(Hello("ab" + Block(2, "c") + NameExtension(Entry("a.test")))))
    bytes += Record(piece);
  RC_ASSERT(!Must(ReadServerName(bytes.substr(0, AnyBelow(bytes.size())))));
  RC_ASSERT(Must(ReadServerName(bytes + AnyBytes())).value() == "a.test");
}

TEST(ReadServerName, RefusesWhatCouldBeReadInTwoWays) {
  EXPECT_EQ(Must(ReadServerName(Record(Hello("")))), "");
  const std::string name = NameExtension(Entry("a.test"));
  for (const std::string& bytes :
       {Record(Hello(name + name)), Record(Hello(NameExtension(Entry("a.test") + Entry("b.test")))),
        Record(Hello(NameExtension('\1' + Block(2, "a.test")))),
        Record(Hello(NameExtension(Entry("")))), Record(Hello(name + "x")),
        Record(Hello(name, "x")), Record(Hello(name) + Hello(name)),
        Record("") + Record(Hello(name)), "\x15\3\1" + Block(2, "ab") + Record(Hello(name)),
        Record("\1\xff\xff\xff" + std::string(40000, 'a'))}) {
    EXPECT_THAT(ReadServerName(bytes), Fails(ErrorKind::kInvalid)) << Quote(bytes);
  }
}

}  // namespace
}  // namespace space::gateway
