// A .gitignore, and a path to match it against: the first line.
#include "backend/repo/ignore.h"
#include "tests/fuzz/fuzz.h"

namespace glovebox::fuzz {

void Try(absl::string_view input) {
  const absl::string_view path = input.substr(0, input.find('\n'));
  repo::IgnoreRules rules(input.substr(path.size()));
  const std::optional<bool> as_file = rules.Match(path, false);
  Require(!as_file || rules.Match(path, true), "what matches a file matches a folder");
  rules.Add("# a comment");
  Require(rules.Match(path, false) == as_file, "a comment changes nothing");
  rules.Add("!*");
  Require(rules.Match(path, false) == false, "the last rule wins");
}

}  // namespace glovebox::fuzz
