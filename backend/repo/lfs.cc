#include "backend/repo/lfs.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "backend/base/digest.h"
#include "backend/base/paths.h"
#include "backend/repo/attributes.h"
#include "backend/repo/ignore.h"

namespace glovebox::repo {
namespace {

constexpr uint64_t kLargestPointerBytes = 1024;
constexpr uint64_t kMostMatches = 200'000'000;  // Some seconds' work.

std::optional<LfsPointer> ParsePointer(absl::string_view text) {
  const auto field = [&](absl::string_view key) {
    const size_t at = text.find(key);
    const absl::string_view rest =
        at == absl::string_view::npos ? "" : text.substr(at + key.size());
    return absl::StripSuffix(rest.substr(0, rest.find('\n')), "\r");
  };
  LfsPointer pointer{std::string(field("\noid sha256:"))};
  if (absl::StartsWith(text, "version https://git-lfs.github.com/spec/v1") &&
      IsHex(pointer.sha256, 64) && absl::SimpleAtoi(field("\nsize "), &pointer.size)) {
    return pointer;
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<std::map<std::string, LfsPointer>> FindLfsPointers(const Repository& repository,
                                                                  const Listing& listing) {
  std::map<std::string, IgnoreRules> filtered;  // By folder. A match of true means LFS.
  bool any = false;
  uint64_t rule_count = 0;
  GB_RETURN_IF_ERROR(ForEachAttributeRule(repository, listing, [&](const AttributeRule& rule) {
    for (const absl::string_view word : rule.attributes) {
      if (word != "-filter" && word != "!filter" && !absl::StartsWith(word, "filter=")) continue;
      ++rule_count;
      any = any || word == "filter=lfs";
      filtered[std::string(ParentOf(rule.file))].Add(
          absl::StrCat(word == "filter=lfs" ? "" : "!", rule.pattern));
    }
  }));
  const auto is_filtered = [&](absl::string_view path) {
    for (std::string folder(ParentOf(path));; folder = std::string(ParentOf(folder))) {
      const absl::string_view below = path.substr(folder.empty() ? 0 : folder.size() + 1);
      const auto rules = filtered.find(folder);
      if (const auto match =
              rules != filtered.end() ? rules->second.Match(below, false) : std::nullopt)
        return *match;
      if (folder.empty() || listing.entries.contains(folder)) return false;
    }
  };
  std::map<std::string, LfsPointer> pointers;
  uint64_t matches = 0;
  for (const auto& [path, entry] : listing.entries) {
    if (!any) break;
    if (!entry.is_file() || entry.size > kLargestPointerBytes) continue;
    GB_ASSIGN_OR_RETURN(const Blob blob, repository.ReadBlob(entry.id));
    const std::optional<LfsPointer> pointer = ParsePointer(blob.bytes());
    if (!pointer) continue;
    if ((matches += rule_count) > kMostMatches)
      return Error(Reason::kTooLarge, "the commit has too many LFS pointers for its ", rule_count,
                   " filter rules; use patterns in .gitattributes");
    if (is_filtered(path)) pointers[path] = *pointer;
  }
  return pointers;
}

}  // namespace glovebox::repo
