// Grep and glob, by ripgrep. It searches in parallel and so in no order; the first rows by path
// are picked here, which makes results repeatable.
#pragma once

#include "backend/toolbox/resolver.h"
#include "glovebox/v1/tools.pb.h"

namespace glovebox::toolbox {

// The requests' limits must be set.
absl::StatusOr<v1::GrepResponse> Grep(const Roots& roots, const v1::GrepRequest& request);
absl::StatusOr<v1::GlobResponse> Glob(const Roots& roots, const v1::GlobRequest& request);

}  // namespace glovebox::toolbox
