#include "backend/toolbox/copy_folder.h"

#include "backend/base/errors.h"
#include "backend/repo/archives.h"

namespace glovebox::toolbox {
namespace {

absl::Status Failed(archive* handle, absl::string_view path) {
  const bool full = archive_errno(handle) == ENOSPC;
  return Error(full ? Reason::kDiskFull : Reason::kPathNotAccessible, "cannot copy ", Quoted(path),
               " (", repo::ArchiveError(handle),
               full ? "); close a session, or delete files"
                    : "); make it readable with `chmod u+rX`, or delete it");
}

}  // namespace

absl::Status CopyFolder(const std::string& from, const std::string& to) {
  const repo::ArchivePtr in(archive_read_disk_new(), archive_read_free);
  const repo::ArchivePtr out(archive_write_disk_new(), archive_write_free);
  archive_read_disk_set_symlink_physical(in.get());
  archive_read_disk_set_behavior(
      in.get(), ARCHIVE_READDISK_NO_XATTR | ARCHIVE_READDISK_NO_ACL | ARCHIVE_READDISK_NO_FFLAGS);
  archive_write_disk_set_options(out.get(), ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME);
  if (archive_read_disk_open(in.get(), from.c_str()) != ARCHIVE_OK) return Failed(in.get(), ".");
  const repo::ArchiveEntryPtr entry(archive_entry_new(), archive_entry_free);
  for (std::string path = ".";;) {
    archive_entry_clear(entry.get());
    const int found = archive_read_next_header2(in.get(), entry.get());
    if (found == ARCHIVE_EOF) break;
    if (found != ARCHIVE_OK) return Failed(in.get(), path);
    archive_read_disk_descend(in.get());
    const std::string source = archive_entry_pathname(entry.get());
    const mode_t type = archive_entry_filetype(entry.get());
    if (source == from || (type != AE_IFREG && type != AE_IFDIR && type != AE_IFLNK)) continue;
    path = source.substr(from.size() + 1);
    archive_entry_copy_pathname(entry.get(), absl::StrCat(to, "/", path).c_str());
    archive_entry_set_perm(entry.get(), archive_entry_perm(entry.get()) & 0777U);
    if (archive_write_header(out.get(), entry.get()) != ARCHIVE_OK) return Failed(out.get(), path);
    while (type == AE_IFREG) {
      const void* block = nullptr;
      size_t size = 0;
      la_int64_t offset = 0;
      const int read = archive_read_data_block(in.get(), &block, &size, &offset);
      if (read == ARCHIVE_EOF) break;
      if (read != ARCHIVE_OK) return Failed(in.get(), path);
      if (size != 0 && archive_write_data_block(out.get(), block, size, offset) < 0)
        return Failed(out.get(), path);
    }
    if (archive_write_finish_entry(out.get()) != ARCHIVE_OK) return Failed(out.get(), path);
  }
  return archive_write_close(out.get()) == ARCHIVE_OK ? absl::OkStatus() : Failed(out.get(), ".");
}

}  // namespace glovebox::toolbox
