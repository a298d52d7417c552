// What copying, packing and unpacking a folder share.
#pragma once

#include <functional>
#include <string>

#include "backend/base/status.h"
#include "backend/repo/archives.h"

namespace glovebox::toolbox {

// Visits `top`, as "", and every folder, regular file and symlink below it. No symlink is followed,
// and what cannot be read is an error. `reader` gives a file's content.
using DiskVisitor =
    std::function<absl::Status(const std::string& path, archive_entry* entry, archive* reader)>;
absl::Status WalkDisk(const std::string& top, const DiskVisitor& visit);

// Creates `entry` through `disk`, an archive_write_disk, with the content and holes from `reader`.
absl::Status WriteToDisk(archive* reader, archive_entry* entry, archive* disk,
                         const std::string& shown);

absl::Status CopyFailed(archive* handle, const std::string& shown);

}  // namespace glovebox::toolbox
