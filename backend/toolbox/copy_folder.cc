#include "backend/toolbox/copy_folder.h"

#include "backend/base/paths.h"
#include "backend/toolbox/disk_walk.h"

namespace glovebox::toolbox {

absl::Status CopyFolder(const std::string& from, const std::string& to) {
  const repo::ArchivePtr disk(archive_write_disk_new(), archive_write_free);
  archive_write_disk_set_options(disk.get(), ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME);
  GB_RETURN_IF_ERROR(
      WalkDisk(from, [&](const std::string& path, archive_entry* entry, archive* reader) {
        if (path.empty()) return absl::OkStatus();
        archive_entry_copy_pathname(entry, JoinPath(to, path).c_str());
        return WriteToDisk(reader, entry, disk.get(), path);
      }));
  return archive_write_close(disk.get()) == ARCHIVE_OK ? absl::OkStatus()
                                                       : CopyFailed(disk.get(), ".");
}

}  // namespace glovebox::toolbox
