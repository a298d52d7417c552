// Replacing text in a file, as files.proto specifies it.
#pragma once

#include "backend/toolbox/resolver.h"
#include "glovebox/v1/files.pb.h"

namespace glovebox::toolbox {

// The file changes all at once, or not at all.
absl::StatusOr<v1::EditFileResponse> EditFile(const Roots& roots,
                                              const v1::EditFileRequest& request);

}  // namespace glovebox::toolbox
