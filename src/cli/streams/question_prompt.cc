#include "cli/streams/question_prompt.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/crypto.h"

namespace space::cli {
namespace {

constexpr Duration kQuestionPeriod = 1s;
constexpr int kMostWrongCodes = 3;
constexpr size_t kLongestAnswer = 16;
constexpr std::string_view kAttentionKey = "\x1d";

// Undoes what a guest could use to hide or garble the prompt. In order: an unfinished sequence,
// margins, colours and attributes, the character set, wrapping, and text below the cursor.
constexpr std::string_view kPlainScreen =
    "\x18\x1b\\"
    "\x1b"
    "7\x1b[?69l\x1b[r\x1b"
    "8\x1b[m\x1b(B\x0f\x1b[?7h\r\n\x1b[J";

void WriteToTerminal(std::string_view text) { std::ignore = WriteAll(STDERR_FILENO, text); }

std::string RandomCode() {
  uint32_t number = 0;
  std::memcpy(&number, RandomBytes(sizeof(number)).data(), sizeof(number));
  return StrCat(1000 + number % 9000);
}

std::string IdOfQuestion(const json::value& question) {
  return question.is_object() ? StringAt(question.get_object(), "id") : "";
}

}  // namespace

std::string DescribeQuestion(const json::object& question) {
  const std::string request = StrCat(StringAt(question, "protocol"), ' ',
                                     StringAt(question, "method"), ' ', StringAt(question, "path"));
  return Printable(
      StrCat(StringAt(question, "host"), ':', IntAt(question, "port"), " (", Trim(request), ')'));
}

void QuestionPrompt::Say(std::string_view text) const {
  WriteToTerminal(StrCat("space: ", Printable(text), isatty(STDERR_FILENO) == 0 ? "\n" : "\r\n"));
}

Async<> QuestionPrompt::Watch(std::shared_ptr<QuestionPrompt> self) {
  // A short command ends before the first request.
  if (self->mode_ != Mode::kDedicated) co_await Sleep(kQuestionPeriod);
  for (; !self->stopped_; co_await Sleep(kQuestionPeriod)) {
    Result<json::object> reply =
        co_await self->client_.Call("GET", self->sandbox_ + "/network-questions");
    if (reply && !BoolAt(*reply, "asks")) {
      self->Stop();
      co_return MakeError(ErrorKind::kConflict,
                          "the sandbox's policy does not ask; give it --net ask");
    }
    // Any other failure may pass, as when the server restarts.
    const std::string status = reply ? "" : reply.error().Detail("status").value_or("");
    if (status == "401" || status == "403" || status == "404") {
      self->Stop();
      co_return reply.error();
    }
    if (!self->stopped_) co_await self->Update(reply ? ArrayAt(*reply, "data") : json::array());
  }
  co_return Ok();
}

void QuestionPrompt::Stop() {
  stopped_ = true;
  questions_.clear();
  Close();
}

Task<> QuestionPrompt::Update(json::array questions) {
  questions_ = std::move(questions);
  if (shown_ && std::ranges::count(questions_, shown_->id, IdOfQuestion) == 0)
    Close("the question is no longer open");
  if (shown_ || questions_.empty() || !questions_.front().is_object()) co_return;
  if (mode_ == Mode::kDedicated) co_return co_await Open();
  const std::string id = IdOfQuestion(questions_.front());
  if (std::exchange(announced_, id) == id) co_return;
  const std::string_view key = mode_ == Mode::kLines  ? "press Enter or "
                               : mode_ == Mode::kKeys ? "press Ctrl-] or "
                                                      : "";
  if (mode_ != Mode::kNotices) WriteToTerminal("\r\n");
  Say(StrCat("the sandbox is waiting to reach ", DescribeQuestion(questions_.front().get_object()),
             ". To answer, ", key, "run `space net ask ", sandbox_.substr(sandbox_.rfind('/') + 1),
             "` in another terminal"));
}

Task<> QuestionPrompt::Open() {
  Semaphore::Permit screen = co_await AwaitScreen();
  if (questions_.empty() || !questions_.front().is_object()) co_return;
  const json::object& question = questions_.front().get_object();
  Shown& shown = shown_.emplace(
      Shown{StringAt(question, "id"), RandomCode(), RandomCode(), "", std::move(screen)});
  while (shown.allow_code == shown.once_code) shown.allow_code = RandomCode();
  const std::string host = Printable(StringAt(question, "host"));
  if (mode_ != Mode::kDedicated) WriteToTerminal(kPlainScreen);
  Say(StrCat("may the sandbox reach ", DescribeQuestion(question), '?'));
  WriteToTerminal(StrCat("  ", shown.once_code, "  allow this once\r\n  ", shown.allow_code,
                         "  allow ", host, " for this sandbox\r\n  n     refuse\r\n",
                         "Type one, and then Enter: "));
}

void QuestionPrompt::Close(std::string_view why) {
  if (!shown_) return;
  WriteToTerminal("\r\n");
  Say(why);
  shown_.reset();
  announced_.clear();
}

void QuestionPrompt::LoseInput() {
  Close();
  mode_ = Mode::kNotices;
}

Task<bool> QuestionPrompt::Take(std::string keys) {
  if (!shown_) {
    if (!listens() || questions_.empty() || keys != (mode_ == Mode::kKeys ? kAttentionKey : "\n"))
      co_return false;
    co_await Open();
    co_return true;
  }
  const bool echoes = mode_ == Mode::kKeys;
  for (const char key : keys) {
    std::string& typed = shown_->typed;
    if (key == '\r' || key == '\n' || key == '\x03') {
      if (key == '\x03') typed.clear();
      co_await Submit();
      break;
    }
    if (key == '\x7f' || key == '\b') {
      if (typed.empty()) continue;
      typed.pop_back();
      if (echoes) WriteToTerminal("\b \b");
    } else if (key > ' ' && key <= '~' && typed.size() < kLongestAnswer) {
      typed += key;
      if (echoes) WriteToTerminal(std::string_view(&key, 1));
    }
  }
  co_return true;
}

Task<> QuestionPrompt::Submit() {
  if (!shown_) co_return;
  if (shown_->typed.empty()) co_return Close();
  const std::string answer = shown_->typed == shown_->once_code    ? "once"
                             : shown_->typed == shown_->allow_code ? "allow"
                             : ToLower(shown_->typed) == "n"       ? "deny"
                                                                   : "";
  if (answer.empty()) {
    Close("that is none of the choices");
    // It may be a guest that is guessing.
    if (mode_ != Mode::kDedicated && ++wrong_codes_ == kMostWrongCodes) {
      Say("this terminal takes no more answers");
      LoseInput();
    }
    co_return;
  }
  const Shown shown = *std::exchange(shown_, std::nullopt);
  if (mode_ == Mode::kKeys) WriteToTerminal("\r\n");
  ApiClient client = client_.Another();
  const Result<json::object> reply = co_await client.Call(
      "POST", StrCat(sandbox_, "/network-questions/", shown.id, ":answer"), {{"answer", answer}});
  questions_.clear();
  announced_.clear();
  Say(!reply              ? reply.error().message
      : answer == "once"  ? "allowed once"
      : answer == "allow" ? "allowed for this sandbox"
                          : "refused");
}

}  // namespace space::cli
