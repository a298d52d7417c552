// Git's ignore patterns. libgit2 has these only for a work tree that it reads itself, where a
// FIFO named .gitignore would hang it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace glovebox::repo {

// The rules of one .gitignore file.
class IgnoreRules {
 public:
  IgnoreRules() = default;
  explicit IgnoreRules(absl::string_view file_content);
  // Adds one line of such a file.
  void Add(absl::string_view line);

  // What the last rule that matches `path` says: true to ignore it, false to keep it. `path` is
  // relative to the rules' folder; the folders above it are not considered.
  std::optional<bool> Match(absl::string_view path, bool is_folder) const;

 private:
  struct Rule {
    std::vector<std::string> segments;
    bool negated = false;
    bool folders_only = false;
  };
  std::vector<Rule> rules_;
};

}  // namespace glovebox::repo
