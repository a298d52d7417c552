#include "backend/repo/ignore.h"

#include <fnmatch.h>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace glovebox::repo {
namespace {

constexpr absl::string_view kAnyFolders = "**";

absl::string_view TrimUnescapedSpaces(absl::string_view line) {
  size_t end = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '\\')
      ++i;
    else if (line[i] == ' ')
      continue;
    end = i + 1;
  }
  return line.substr(0, end);
}

// To Git such a pattern matches nothing, where fnmatch would take the bracket literally.
bool HasUnclosedBracket(absl::string_view segment) {
  for (size_t i = 0; i < segment.size(); ++i) {
    if (segment[i] == '\\') {
      ++i;
    } else if (segment[i] == '[') {
      // A "]" that comes first is a member of the set.
      const bool negated = segment.find_first_of("!^", i) == i + 1;
      i = segment.find(']', i + (negated ? 3 : 2));
      if (i == absl::string_view::npos) return true;
    }
  }
  return false;
}

// Wildcard matching over whole names, with "**" as the star. Only the latest star is ever
// backtracked to, which is enough, so no pattern takes exponential time.
bool Matches(const std::vector<std::string>& pattern, const std::vector<std::string>& names) {
  size_t at = 0;
  std::optional<size_t> after_star;
  size_t star_name = 0;
  for (size_t name = 0; name < names.size();) {
    if (at < pattern.size() && pattern[at] == kAnyFolders) {
      after_star = ++at;
      star_name = name;
    } else if (at < pattern.size() && fnmatch(pattern[at].c_str(), names[name].c_str(), 0) == 0) {
      ++at;
      ++name;
    } else if (after_star) {
      at = *after_star;
      name = ++star_name;
    } else {
      return false;
    }
  }
  // A trailing "**" that is still unused has matched nothing, and it must match something.
  return at == pattern.size();
}

}  // namespace

IgnoreRules::IgnoreRules(absl::string_view file_content) {
  absl::ConsumePrefix(&file_content, "\xEF\xBB\xBF");
  for (const absl::string_view line : absl::StrSplit(file_content, '\n')) {
    Add(absl::StripSuffix(line, "\r"));
  }
}

void IgnoreRules::Add(absl::string_view line) {
  line = TrimUnescapedSpaces(line);
  if (absl::StartsWith(line, "#")) return;
  Rule rule;
  rule.negated = absl::ConsumePrefix(&line, "!");
  rule.folders_only = absl::ConsumeSuffix(&line, "/");
  if (line.empty()) return;
  if (!absl::StrContains(line, '/')) rule.segments.emplace_back(kAnyFolders);
  for (const absl::string_view segment : absl::StrSplit(absl::StripPrefix(line, "/"), '/')) {
    if (HasUnclosedBracket(segment)) return;
    const bool stars = segment.size() > 1 && segment.find_first_not_of('*') == std::string::npos;
    rule.segments.emplace_back(stars ? kAnyFolders : segment);
  }
  rules_.push_back(std::move(rule));
}

std::optional<bool> IgnoreRules::Match(absl::string_view path, bool is_folder) const {
  if (rules_.empty()) return std::nullopt;
  const std::vector<std::string> names = absl::StrSplit(path, '/');
  for (auto rule = rules_.rbegin(); rule != rules_.rend(); ++rule) {
    if ((is_folder || !rule->folders_only) && Matches(rule->segments, names)) return !rule->negated;
  }
  return std::nullopt;
}

}  // namespace glovebox::repo
