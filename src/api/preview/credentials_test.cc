#include "api/preview/credentials.h"

#include "support/results.h"

namespace space::api::preview {
namespace {

using http::Fields;

TEST(TakeCredentials, LeavesTheRestOfTheTargetAsItWas) {
  const std::pair<const char*, const char*> cases[] = {
      {"/?space_preview_token=t", "/"},
      {"/a%20b?x=[1]&space_preview_token=t&&y", "/a%20b?x=[1]&&y"},
      {"/?space_preview_token=old&space_preview_token=t", "/"}};
  for (const auto& [sent, left] : cases) {
    http::Head request{.target = sent};
    EXPECT_EQ(TakeCredentials(request).url, "t") << sent;
    EXPECT_EQ(request.target, left);
  }
  http::Head request{.target = "/?"};
  EXPECT_EQ(TakeCredentials(request).url, "");
  EXPECT_EQ(request.target, "/?");
}

TEST(TakeCredentials, RemovesOursAndKeepsTheApplications) {
  http::Head request{.headers = {{"x-space-preview-token", "h"},
                                 {"Cookie", "space_preview=planted; a=1; space_preview=c; b=2"},
                                 {"cookie", "space_preview=d"},
                                 {"Authorization", "Bearer spk_of_the_app"}}};
  const Credentials offered = TakeCredentials(request);
  EXPECT_EQ(offered.header, "h");
  EXPECT_THAT(offered.cookies, ElementsAre("planted", "c", "d"));
  EXPECT_EQ(request.headers,
            (Fields{{"Cookie", "a=1; b=2"}, {"Authorization", "Bearer spk_of_the_app"}}));
}

TEST(TakeCredentials, DropsAnyHeaderWithAKeyOrToken) {
  const std::string key = "spk_" + std::string(64, 'a');
  http::Head request{
      .headers = {{"Authorization", "Bearer " + key},
                  {"X-API-Key", key},
                  {"Referer", "http://h/pvt_?t=pvt_" + std::string(48, '0') + "&x"}}};
  TakeCredentials(request);
  EXPECT_EQ(request.headers, Fields());
}

TEST(IsFromAnotherOrigin, BelievesTheBestThatTheBrowserSays) {
  const std::pair<Fields, bool> cases[] = {
      {{}, false},
      {{{"Sec-Fetch-Site", "none"}}, false},
      {{{"Sec-Fetch-Site", "same-origin"}, {"Origin", "null"}}, false},
      {{{"Sec-Fetch-Site", "same-site"}}, true},
      {{{"Sec-Fetch-Site", "cross-site"}}, true},
      {{{"Origin", "https://a.test:1"}}, false},
      {{{"Origin", "http://a.test:2"}}, true},
      {{{"Origin", "null"}, {"Referer", "http://a.test:1/"}}, true},
      {{{"Referer", "http://A.test:1/page"}}, false},
      {{{"Referer", "http://b.test:1/a.test:1"}}, true}};
  for (auto [headers, expected] : cases) {
    headers.emplace_back("Host", "a.test:1");
    EXPECT_EQ(IsFromAnotherOrigin(headers), expected) << testing::PrintToString(headers);
  }
}

TEST(ConfineResponse, KeepsCookiesToTheirHostAndOffOurs) {
  Fields headers = {{"Set-Cookie", "a=1; Path=/; dOmAiN = .test; HttpOnly;Domain=test"},
                    {"set-cookie", "domain=2"},
                    {"Set-Cookie", "space_preview =x; Path=/"},
                    {"Set-Cookie", "= space_preview=x"},
                    {"Set-Cookie", "space_preview_of_mine=3; Domain=test"},
                    {"Clear-Site-Data", "\"cookies\""},
                    {"Alt-Svc", "h2=\":1\""}};
  ConfineResponse(headers);
  EXPECT_EQ(headers, (Fields{{"Set-Cookie", "a=1; Path=/; HttpOnly"},
                             {"set-cookie", "domain=2"},
                             {"Set-Cookie", "space_preview_of_mine=3"}}));
}

}  // namespace
}  // namespace space::api::preview
