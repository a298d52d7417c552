// Listing and deleting.
#pragma once

#include "backend/toolbox/resolver.h"
#include "glovebox/v1/files.pb.h"

namespace glovebox::toolbox {

// As wire::ListEntries gives it.
absl::StatusOr<std::string> ListFiles(const Roots& roots, const v1::ListFilesRequest& request);

// After an error, part of a folder may be gone.
absl::StatusOr<v1::DeleteFileResponse> DeleteFile(const Roots& roots,
                                                  const v1::DeleteFileRequest& request);

}  // namespace glovebox::toolbox
