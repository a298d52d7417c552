#include "backend/base/temp_folder.h"

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "backend/base/errors.h"

namespace glovebox {

absl::StatusOr<TempFolder> TempFolder::Create() {
  std::error_code error;
  std::string path = std::filesystem::temp_directory_path(error) / "glovebox-XXXXXX";
  if (error || mkdtemp(path.data()) == nullptr) {
    return SystemError(error ? error.value() : errno, "cannot make a folder in TMPDIR");
  }
  return TempFolder(std::move(path));
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
}

}  // namespace glovebox
