#include "backend/toolbox/folders.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "backend/base/errors.h"
#include "backend/base/text_fields.h"
#include "backend/wire/listing.h"

namespace glovebox::toolbox {
namespace {

// By descriptors alone, so a command that swaps a folder for a symlink leads it nowhere.
class Deletion {
 public:
  explicit Deletion(bool recursive) : recursive_(recursive) {}
  uint64_t count() const { return count_; }

  absl::Status Delete(int parent, const std::string& name, const std::string& shown, size_t depth) {
    int result = unlinkat(parent, name.c_str(), 0);
    if (result != 0 && errno == EISDIR) {
      if (recursive_) GB_RETURN_IF_ERROR(Empty(parent, name, shown, depth));
      result = unlinkat(parent, name.c_str(), AT_REMOVEDIR);
    }
    const int error = errno;
    if (result == 0) {
      ++count_;
      return absl::OkStatus();
    }
    if (error == ENOENT && depth > 0) return absl::OkStatus();
    if (error == ENOTEMPTY && !recursive_) {
      return Error(Reason::kWrongFileType, Quoted(shown),
                   " is a folder that is not empty; to delete all in it, ask for recursive");
    }
    return SystemError(error, "cannot delete " + Quoted(shown));
  }

 private:
  absl::Status Empty(int parent, const std::string& name, const std::string& shown, size_t depth) {
    if (depth > kMaxPathDepth) return SystemError(ENAMETOOLONG, "cannot delete " + Quoted(shown));
    GB_ASSIGN_OR_RETURN(const Fd place,
                        OpenAt(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW, shown));
    // Go's module cache, for one, is made of read-only folders.
    chmod(absl::StrCat("/proc/self/fd/", place.get()).c_str(), 0755);
    GB_ASSIGN_OR_RETURN(const Fd folder, OpenAt(place.get(), ".", O_RDONLY | O_DIRECTORY, shown));
    GB_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(folder.get(), SIZE_MAX));
    for (const std::string& child : names)
      GB_RETURN_IF_ERROR(Delete(folder.get(), child, JoinPath(shown, child), depth + 1));
    return absl::OkStatus();
  }

  const bool recursive_;
  uint64_t count_ = 0;
};

}  // namespace

absl::StatusOr<std::string> ListFiles(const Roots& roots, const v1::ListFilesRequest& request) {
  const std::string& path = PathOf(request);
  GB_ASSIGN_OR_RETURN(const Place place, Resolve(roots, path.empty() ? "." : path, {}));
  if (place.info && !S_ISDIR(place.info->st_mode)) return NotAFolder(place.shown);
  GB_ASSIGN_OR_RETURN(const Fd folder, OpenAt(place.folder.get(), place.name,
                                              O_RDONLY | O_DIRECTORY | O_NOFOLLOW, place.shown));
  return wire::ListEntries(folder.get(), request.offset(), request.limit());
}

absl::StatusOr<v1::DeleteFileResponse> DeleteFile(const Roots& roots,
                                                  const v1::DeleteFileRequest& request) {
  GB_ASSIGN_OR_RETURN(const Place place, Resolve(roots, PathOf(request), {.keep_last_link = true}));
  if (place.name == ".") {
    return Error(Reason::kBadRequest, Quoted(PathOf(request)),
                 " is the top folder, which stays; name something in it");
  }
  Deletion deletion(request.recursive());
  GB_RETURN_IF_ERROR(deletion.Delete(place.folder.get(), place.name, place.shown, 0));
  v1::DeleteFileResponse response;
  response.set_deleted(deletion.count());
  return response;
}

}  // namespace glovebox::toolbox
