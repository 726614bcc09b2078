// Puts a sandbox's network questions to the person at this terminal.
//
// A guest that writes to the same terminal can draw a prompt of its own, and can make the terminal
// send it input. So no key is an answer until the person opens the real prompt. That holds back the
// guest's output, and takes only a random code that the guest has not seen.
#pragma once

#include "cli/client/api_client.h"

namespace space::cli {

// Such as "example.com:443 (https GET /path)", with no control character.
std::string DescribeQuestion(const json::object& question);

class QuestionPrompt {
 public:
  enum class Mode : uint8_t {
    kNotices,    // There is no terminal, so it only says how to answer.
    kLines,      // It shares the terminal with a command. Enter opens the prompt.
    kKeys,       // The same, in raw mode. Ctrl-] opens the prompt.
    kDedicated,  // No guest writes to the terminal, so the prompt opens by itself.
  };

  // `sandbox` is its API path.
  QuestionPrompt(const ApiClient& client, std::string sandbox, Mode mode)
      : client_(client.Another()), sandbox_(std::move(sandbox)), mode_(mode) {}

  // Follows the questions until Stop. It fails if the sandbox has gone, or does not ask.
  static Async<> Watch(std::shared_ptr<QuestionPrompt> self);
  void Stop();

  // Gets all that is typed. True if it was for the prompt, and so must not reach the guest.
  Task<bool> Take(std::string keys);
  // Leaves the question unanswered, and gives the screen back.
  void Close(std::string_view why = "not answered");
  // From now on it only says how to answer elsewhere.
  void LoseInput();
  // Hold it while writing the guest's output.
  Task<Semaphore::Permit> AwaitScreen() { return screen_.Acquire(kNever); }
  // Whether Take may have a use for input.
  bool listens() const { return mode_ != Mode::kNotices && !stopped_; }

 private:
  struct Shown {
    std::string id;
    std::string once_code;
    std::string allow_code;
    std::string typed;
    Semaphore::Permit screen;
  };

  Task<> Update(json::array questions);
  Task<> Open();
  Task<> Submit();
  void Say(std::string_view text) const;

  ApiClient client_;
  std::string sandbox_;
  Mode mode_;
  bool stopped_ = false;
  int wrong_codes_ = 0;
  json::array questions_;
  std::string announced_;
  std::optional<Shown> shown_;
  Semaphore screen_{1};
};

}  // namespace space::cli
