// Which of a build context's files need not be uploaded.
//
// The builder gets the ignore file too, and decides what a build sees. So this errs in one way
// only: it knows plain names, * and a whole **, and keeps whatever other lines could touch.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace space::cli {

class IgnoreRules {
 public:
  // The text of a .dockerignore.
  explicit IgnoreRules(std::string_view text = "");

  // Keeps `path` whatever the rules say. Paths are relative to the context.
  void Keep(std::string path) { kept_.push_back(std::move(path)); }
  // True only if the path is excluded, and so is all that could be under it.
  bool Excludes(std::string_view path, bool is_folder) const;

 private:
  struct Rule {
    std::vector<std::string> segments;
    bool exception = false;
  };

  std::vector<Rule> rules_;
  std::vector<std::string> kept_;
};

}  // namespace space::cli
