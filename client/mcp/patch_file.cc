#include "client/mcp/patch_file.h"

#include <fcntl.h>

#include <filesystem>

#include "backend/base/errors.h"
#include "backend/base/fd.h"

namespace glovebox::mcp {

absl::StatusOr<std::string> PatchFile::Save(const std::string& patch) {
  namespace fs = std::filesystem;
  std::error_code error;
  std::string aside;
  if (fs::is_regular_file(path_, error)) {
    GB_ASSIGN_OR_RETURN(const std::string found, ReadFile(path_, SIZE_MAX));
    const bool foreign = !found.empty() && found != saved_ && found != patch;
    if (foreign && patch.empty()) return "";
    for (int number = 1; foreign; ++number) {
      aside = absl::StrCat(path_, ".", number);
      if (fs::exists(fs::symlink_status(aside, error))) continue;
      GB_RETURN_IF_ERROR(CreateFile(aside, found));
      break;
    }
  }
  const fs::file_type type = fs::symlink_status(path_, error).type();
  if (type == fs::file_type::regular || type == fs::file_type::not_found) {
    GB_RETURN_IF_ERROR(ReplaceFile(path_, patch, 0644));
  } else {
    GB_ASSIGN_OR_RETURN(const Fd file, Open(path_, O_WRONLY | O_TRUNC));
    GB_RETURN_IF_ERROR(WriteAll(file.get(), patch));
  }
  saved_ = patch;
  return aside;
}

}  // namespace glovebox::mcp
