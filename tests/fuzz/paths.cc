// Paths, link targets, amounts, and the escaping that shows them.
#include "backend/base/paths.h"

#include <filesystem>

#include "absl/strings/str_split.h"
#include "backend/base/escape.h"
#include "backend/base/units.h"
#include "backend/sandbox/environment.h"
#include "tests/fuzz/fuzz.h"

namespace glovebox::fuzz {

void Try(absl::string_view input) {
  if (const absl::StatusOr<GuestPath> path = ParseGuestPath(input); path.ok()) {
    const std::string normal = std::filesystem::path(path->Absolute()).lexically_normal();
    Require(path->root == kWorkspacePath || path->root == kTmpPath, "it has a root");
    Require(normal == path->Absolute() && (normal + "/").starts_with(path->root + "/"),
            "it stays below its root");
    Require(normal.find('\0') == std::string::npos, "it has no NUL");
  }
  // Lines in pairs: a link's path, and its target.
  const std::map<std::string, std::string> links = absl::StrSplit(input, '\n');
  const LinkLookup target_of = [&](const std::string& path) {
    return links.contains(path) ? std::optional(links.at(path)) : std::nullopt;
  };
  for (const auto& [path, target] : links) {
    if (!IsCleanRelativePath(path) || path.find('/') != std::string::npos) continue;
    const bool plainly = target.starts_with('/') || target.starts_with("../") ||
                         IsGitFolderName(target.substr(0, target.find('/')));
    Require(LinkEscapes(path, target_of) || !plainly, "a link that plainly escapes is found");
  }
  IsGitModulesName(input);
  IsSecretLikeInImage(input);
  Require(ParseBytes(input).value_or(1) > 0, "a size is positive");
  Require(ParseDuration(input).value_or(absl::Seconds(1)) > absl::ZeroDuration(),
          "a duration is positive");

  const std::string shown = Printable(input);
  Require(IsUtf8(shown) && IsUtf8(LossyUtf8(input)) && Printable(shown) == shown,
          "escaped text is final");
  Require(shown.find_first_of("\n\r\x1b") == std::string::npos, "it is one plain line");
}

}  // namespace glovebox::fuzz
