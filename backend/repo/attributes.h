// The lines of a tree's .gitattributes files. They are only ever read, never acted on.
#pragma once

#include <functional>
#include <vector>

#include "backend/repo/tree.h"

namespace glovebox::repo {

struct AttributeRule {
  absl::string_view file;
  int line_number;
  absl::string_view line;
  absl::string_view pattern;
  std::vector<absl::string_view> attributes;
};

absl::Status ForEachAttributeRule(const Repository& repository, const Listing& listing,
                                  const std::function<void(const AttributeRule&)>& visit);

}  // namespace glovebox::repo
