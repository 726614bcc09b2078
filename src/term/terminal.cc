#include "term/terminal.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <cstdlib>

#include "base/crypto.h"
#include "base/time.h"
#include "base/units.h"

namespace space::term {
namespace {

// JSON leaves DEL and the C1 controls as they are, and a terminal would act on them.
std::string WithoutControls(std::string json) {
  if (json.find('\x7f') == std::string::npos && json.find('\xc2') == std::string::npos) return json;
  std::string out;
  for (const char c : json) {
    const auto byte = static_cast<unsigned char>(c);
    const bool c1_control = out.ends_with('\xc2') && byte < 0xa0;
    if (c1_control) out.pop_back();
    if (c1_control || byte == 0x7f) {
      out += "\\u00" + ToHex(std::string_view(&c, 1));
    } else {
      out += c;
    }
  }
  return out;
}

// Boost writes 12.5 as 1.25E1. Only a number that would be very long keeps its exponent.
std::string WithoutExponent(std::string_view number) {
  double value = 0;
  std::array<char, 32> text{};
  std::from_chars(number.data(), number.data() + number.size(), value);
  const auto [end, error] =
      std::to_chars(text.data(), text.data() + text.size(), value, std::chars_format::fixed);
  if (error != std::errc()) return std::string(number);
  const std::string_view plain(text.data(), end);
  return StrCat(plain, plain.find('.') == std::string_view::npos ? ".0" : "");
}

// Puts each member and element of compact JSON on a line of its own.
std::string Indented(std::string_view json) {
  std::string out;
  size_t depth = 0;
  const auto break_line = [&] { out.append(1, '\n').append(2 * depth, ' '); };
  for (size_t at = 0; at < json.size(); ++at) {
    const size_t start = at;
    const char c = json[at];
    if (c == '"') {
      for (++at; json[at] != '"'; ++at) at += json[at] == '\\' ? 1 : 0;
    }
    const bool is_number = c == '-' || (c >= '0' && c <= '9');
    if (is_number) at = std::min(json.find_first_of(",]}", at), json.size()) - 1;
    const bool opens = c == '{' || c == '[';
    const bool is_empty = opens && (json[at + 1] == '}' || json[at + 1] == ']');
    if (is_empty) ++at;
    if (c == '}' || c == ']') {
      --depth;
      break_line();
    }
    const std::string_view token = json.substr(start, at + 1 - start);
    if (is_number && token.find_first_of("Ee") != std::string_view::npos) {
      out += WithoutExponent(token);
    } else {
      out += token;
    }
    if (c == ':') out += ' ';
    if (opens && !is_empty) ++depth;
    if (c == ',' || (opens && !is_empty)) break_line();
  }
  return out;
}

size_t Width(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

std::string GetEnv(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

void PrintLine(std::string_view line) { std::ignore = WriteAll(STDOUT_FILENO, StrCat(line, '\n')); }

void Notify(std::string_view message) {
  std::vector<std::string> lines;
  for (const std::string_view line : Split(message, '\n')) lines.push_back(Printable(line));
  std::ignore = WriteAll(STDERR_FILENO, StrCat("space: ", Join(lines, "\n"), '\n'));
}

void PrintJson(const json::value& value) { PrintLine(Indented(WithoutControls(ToJson(value)))); }

void PrintJsonLine(const json::value& value) { PrintLine(WithoutControls(ToJson(value))); }

void PrintTable(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], Width(Printable(row[i])));
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = Printable(row[i]);
      line += cell + std::string(widths[i] - Width(cell) + 2, ' ');
    }
    text += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  std::ignore = WriteAll(STDOUT_FILENO, text);
}

std::string ShellQuote(std::string_view text) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_-.:/").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, plain)) return std::string(text);
  const std::vector<std::string_view> pieces = Split(text, '\'');
  return StrCat('\'', Join({pieces.begin(), pieces.end()}, "'\\''"), '\'');
}

std::string Age(const std::string& timestamp) {
  const int64_t seconds = (Now() - ParseTimestamp(timestamp).value_or(Now())) / 1s;
  for (const auto& [unit, length] : {std::pair('d', 86400), {'h', 3600}, {'m', 60}}) {
    if (seconds >= 2L * length) return StrCat(seconds / length, unit, " ago");
  }
  return StrCat(std::max<int64_t>(seconds, 0), "s ago");
}

std::string FormatSize(int64_t bytes) {
  const auto size = static_cast<uint64_t>(bytes);
  return size < 10 * kMiB ? StrCat((size + kKiB - 1) / kKiB, " KiB") : StrCat(size / kMiB, " MiB");
}

Result<Fd> CatchSignals(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  return OwnFd(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "catching signals");
}

Async<int> NextSignal(AsyncFd* signals) {
  signalfd_siginfo info{};
  while (read(signals->get(), &info, sizeof(info)) < 0)
    CO_TRY(co_await signals->WaitReadable(kNever));
  co_return static_cast<int>(info.ssi_signo);
}

void ReleaseSignals() {
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

}  // namespace space::term
