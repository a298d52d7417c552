#pragma once

#include <string>
#include <utility>

#include "backend/base/status.h"

namespace glovebox {

// Owns a new private folder, and removes it with all that it holds.
class TempFolder {
 public:
  // In TMPDIR, or /tmp.
  static absl::StatusOr<TempFolder> Create();
  TempFolder(TempFolder&& other) noexcept : path_(std::exchange(other.path_, "")) {}
  TempFolder& operator=(TempFolder&&) = delete;
  ~TempFolder();

  const std::string& path() const { return path_; }

 private:
  explicit TempFolder(std::string path) : path_(std::move(path)) {}
  std::string path_;
};

}  // namespace glovebox
