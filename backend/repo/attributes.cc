#include "backend/repo/attributes.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "backend/base/escape.h"
#include "backend/base/paths.h"
#include "backend/base/units.h"

namespace glovebox::repo {

absl::Status ForEachAttributeRule(const Repository& repository, const Listing& listing,
                                  const std::function<void(const AttributeRule&)>& visit) {
  constexpr uint64_t kMostBytes = 4 * kMiB;
  uint64_t bytes = 0;
  for (const auto& [path, entry] : listing.entries) {
    if (!entry.is_file() || NameOf(path) != ".gitattributes") continue;
    if ((bytes += entry.size) > kMostBytes) {
      return Error(Reason::kTooLarge, "the .gitattributes files come to more than ",
                   FormatBytes(kMostBytes), " at ", Quoted(path),
                   "; use a commit with less in them");
    }
    GB_ASSIGN_OR_RETURN(const Blob blob, repository.ReadBlob(entry.id));
    int number = 0;
    for (absl::string_view line :
         absl::StrSplit(absl::StripPrefix(blob.bytes(), "\xEF\xBB\xBF"), '\n')) {
      ++number;
      line = absl::StripAsciiWhitespace(line);
      if (line.empty() || line.front() == '#') continue;
      const size_t quote = line.front() == '"' ? line.find('"', 1) : absl::string_view::npos;
      const size_t end = std::min(
          quote != absl::string_view::npos ? quote + 1 : line.find_first_of(" \t\r"), line.size());
      const absl::string_view pattern =
          quote != absl::string_view::npos ? line.substr(1, quote - 1) : line.substr(0, end);
      visit({path, number, line, pattern,
             absl::StrSplit(line.substr(end), absl::ByAnyChar(" \t\r"), absl::SkipEmpty())});
    }
  }
  return absl::OkStatus();
}

}  // namespace glovebox::repo
