// The cache of disks on which an engine has already loaded some images.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backend/base/deadline.h"
#include "backend/base/fd.h"

namespace glovebox::worker {

struct ImageDisk {
  Fd file;  // Read-only.
  std::vector<std::string> pins;
  std::string name = {};  // Of the file, in the cache.
};

// Loads the images onto a blank, formatted disk, and returns their pins.
using DiskLoader = std::function<absl::StatusOr<std::vector<std::string>>(Fd disk)>;

// The disk for `archives` and for the engine that `engine_key` names, from `cache` or else made by
// `load`. It goes by the archives' content, so one that is moved or copied is still found.
// Launchers may share a cache: one makes a disk while the others wait.
absl::StatusOr<ImageDisk> CachedImageDisk(const std::string& cache, const std::string& engine_key,
                                          const std::vector<std::string>& archives,
                                          const DiskLoader& load, const Deadline& deadline);

}  // namespace glovebox::worker
