#include "backend/repo/admission.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "backend/base/escape.h"
#include "backend/base/paths.h"

namespace glovebox::repo {
namespace {

// Reads the rule, not what it matches, so that no kind of pattern can slip past.
bool SetsExportAttribute(absl::string_view line) {
  if (line.empty() || line.front() == '#') return false;
  const std::vector<absl::string_view> words =
      absl::StrSplit(line, absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
  for (size_t i = 1; i < words.size(); ++i) {
    const absl::string_view name = words[i].substr(0, words[i].find('='));
    if (name == "export-ignore" || name == "export-subst") return true;
  }
  return false;
}

void FindExportRules(const std::string& path, absl::string_view text,
                     std::vector<std::string>& found) {
  int number = 0;
  for (absl::string_view line : absl::StrSplit(absl::StripPrefix(text, "\xEF\xBB\xBF"), '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (SetsExportAttribute(line)) found.push_back(absl::StrCat(path, ":", number, ": ", line));
  }
}

}  // namespace

absl::Status CheckAdmissible(const Repository& repository, const Listing& listing) {
  std::vector<std::string> submodules;
  std::vector<std::string> symlinks;
  std::vector<std::string> rules;
  for (const auto& [path, entry] : listing.entries) {
    if (entry.mode == GIT_FILEMODE_COMMIT) {
      submodules.push_back(path);
    } else if (entry.mode == GIT_FILEMODE_LINK) {
      symlinks.push_back(path);
    } else if (NameOf(path) == ".gitattributes") {
      GB_ASSIGN_OR_RETURN(const Blob blob, repository.ReadBlob(entry.id));
      FindExportRules(path, blob.bytes(), rules);
    }
  }
  if (!submodules.empty()) {
    return Error(Reason::kSourceSubmodules, "the commit has submodules: ", QuotedList(submodules),
                 "; use a commit that has their files, or none, in their place");
  }
  if (!symlinks.empty()) {
    return Error(Reason::kSourceSymlinks, "the commit tracks symlinks: ", QuotedList(symlinks),
                 "; use a commit that has regular files, or none, in their place");
  }
  if (!rules.empty()) {
    return Error(Reason::kSourceExport,
                 "the commit sets export-ignore or export-subst: ", QuotedList(rules),
                 "; use a commit without those lines");
  }
  return absl::OkStatus();
}

}  // namespace glovebox::repo
