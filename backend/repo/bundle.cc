#include "backend/repo/bundle.h"

#include <array>
#include <set>

#include "absl/strings/match.h"
#include "backend/base/digest.h"
#include "backend/base/errors.h"
#include "backend/base/paths.h"
#include "backend/repo/archives.h"

namespace glovebox::repo {
namespace {

// The zip's comment, which gives the format's version.
constexpr absl::string_view kFormat = "glovebox-artifacts/1";

bool IsSafeName(absl::string_view name) {
  return IsCleanRelativePath(name) && Printable(name) == name && !absl::StrContains(name, '\\');
}

la_ssize_t AppendTo(archive* /*zip*/, void* out, const void* data, size_t size) {
  static_cast<std::string*>(out)->append(static_cast<const char*>(data), size);
  return static_cast<la_ssize_t>(size);
}

absl::Status Bad(absl::string_view what) {
  return Error(Reason::kBadReply, "the worker sent a bad artifact bundle: ", what,
               "; nothing was saved, and the worker should not be used again");
}

// Stops as soon as the content outgrows its listed size, so a zip bomb costs nothing.
absl::Status VerifyContent(archive* zip, const v1::ArtifactMember& member) {
  Sha256 hash;
  uint64_t size = 0;
  std::array<char, 65536> buffer{};
  while (size <= member.size()) {
    const la_ssize_t count = archive_read_data(zip, buffer.data(), buffer.size());
    if (count < 0) return Bad(ArchiveError(zip));
    if (count == 0) break;
    hash.Add({buffer.data(), static_cast<size_t>(count)});
    size += static_cast<uint64_t>(count);
  }
  if (size == member.size() && hash.Finish() == member.sha256()) return absl::OkStatus();
  return Bad(absl::StrCat(Quoted(member.path()), " does not have its listed size and digest"));
}

}  // namespace

BundleWriter::BundleWriter() : zip_(archive_write_new()) {
  archive_write_set_format_zip(zip_);
  archive_write_set_bytes_per_block(zip_, 0);
  archive_write_open(zip_, result_.mutable_zip(), nullptr, AppendTo, nullptr);
}

BundleWriter::~BundleWriter() { archive_write_free(zip_); }

absl::Status BundleWriter::Add(const std::string& name, absl::string_view content) {
  if (!IsSafeName(name)) {
    return Error(Reason::kWrongFileType, "the name ", Quoted(name),
                 " has a backslash, a control "
                 "character or bytes that are not UTF-8; rename it to collect it");
  }
  const Utf8Locale utf8;
  if (archive_write_header(zip_, FileHeader(name, content.size()).get()) != ARCHIVE_OK ||
      archive_write_data(zip_, content.data(), content.size()) < 0) {
    return Error(Reason::kInternal, "cannot add ", Quoted(name), ": ", ArchiveError(zip_));
  }
  v1::ArtifactMember& member = *result_.add_members();
  member.set_path(name);
  member.set_size(content.size());
  member.set_sha256(Sha256Hex(content));
  return absl::OkStatus();
}

absl::StatusOr<v1::CollectArtifactsResponse> BundleWriter::Finish() {
  if (archive_write_close(zip_) != ARCHIVE_OK) {
    return Error(Reason::kInternal, "cannot finish the zip: ", ArchiveError(zip_));
  }
  // libarchive writes no comment. A zip ends with its comment's length, little-endian.
  std::string& zip = *result_.mutable_zip();
  zip[zip.size() - 2] = static_cast<char>(kFormat.size());
  absl::StrAppend(&zip, kFormat);
  result_.set_size(zip.size());
  result_.set_sha256(Sha256Hex(zip));
  return std::move(result_);
}

absl::Status VerifyBundle(const v1::CollectArtifactsResponse& bundle) {
  if (bundle.zip().size() != bundle.size() || Sha256Hex(bundle.zip()) != bundle.sha256()) {
    return Bad("the zip does not have its listed size and digest");
  }
  const Utf8Locale utf8;
  const ArchivePtr zip(archive_read_new(), archive_read_free);
  // The seekable reader goes by the central directory, as the programs that extract it will.
  archive_read_support_format_zip_seekable(zip.get());
  if (bundle.members().empty()) archive_read_support_format_zip_streamable(zip.get());
  if (archive_read_open_memory(zip.get(), bundle.zip().data(), bundle.zip().size()) != ARCHIVE_OK) {
    return Bad(ArchiveError(zip.get()));
  }
  std::set<std::string> names;
  archive_entry* entry = nullptr;
  for (const v1::ArtifactMember& member : bundle.members()) {
    const bool read = archive_read_next_header(zip.get(), &entry) == ARCHIVE_OK;
    const char* name = read ? archive_entry_pathname(entry) : nullptr;
    if (name == nullptr || name != member.path() || !IsSafeName(name) ||
        !names.insert(name).second || archive_entry_mode(entry) != (AE_IFREG | 0644)) {
      return Bad(absl::StrCat(Quoted(member.path()),
                              " is missing, repeated, unsafely named or not a plain file"));
    }
    GB_RETURN_IF_ERROR(VerifyContent(zip.get(), member));
  }
  if (archive_read_next_header(zip.get(), &entry) != ARCHIVE_EOF) {
    return Bad("the zip holds more than is listed");
  }
  return absl::OkStatus();
}

}  // namespace glovebox::repo
