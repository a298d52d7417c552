// Which variables a command may have. Only names are judged; values are never inspected.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "backend/base/status.h"

namespace glovebox {

// By whole words: AWS_ACCESS_KEY_ID is secret-like; GIT_AUTHOR_NAME and TOKENIZERS_X are not.
bool IsSecretLike(absl::string_view name);

// For an image, also any name that belongs to a cloud or credential tool, such as AWS_PROFILE.
bool IsSecretLikeInImage(absl::string_view name);

// A command's whole environment, as NAME=VALUE: the image's, then the sandbox's HOME and other
// defaults, then the request's. Refuses a malformed, secret-like or reserved name in `requested`.
absl::StatusOr<std::vector<std::string>> CommandEnvironment(
    const std::vector<std::string>& image, const std::map<std::string, std::string>& requested);

}  // namespace glovebox
